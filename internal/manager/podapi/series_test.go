package podapi

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// storedSecret is format 1, which every later release must read. Its digest is from sha256sum.
const storedSecret = `
metadata:
  name: model-v3
  labels: {app.kubernetes.io/managed-by: jobwire, jobwire.io/output: model}
  annotations:
    status.jobwire.io/format: "1"
    status.jobwire.io/version: "3"
    status.jobwire.io/sha256: abdb540a761978edddb28ea5839c16119cae3c62fd134e332f2cd0eff7a5b180
    status.jobwire.io/author: '{"workload":"u1","member":"a-0"}'
type: Opaque
data: {k: dg==}
`

func TestTheStoredFormatIsKept(t *testing.T) {
	var stored, written corev1.Secret
	if err := yaml.UnmarshalStrict([]byte(storedSecret), &stored); err != nil {
		t.Fatal(err)
	}
	s := &series{target: location.Location{Bucket: "model"}, writer: protocol.Writer{Author: protocol.Author{Workload: "u1", Member: "a-0"}}}
	s.fill(&written, s.versionName(3), number(stored.ObjectMeta), stored.Data)
	if !reflect.DeepEqual(written, stored) {
		t.Errorf("wrote %v", written)
	}
}
