//go:build e2e

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

const onenode = "test/cluster/onenode"

// The manager and the tests' servers are on the first node. Faults fall on the second.
const firstNode, secondNode = "onenode", "node1"

// A bridge that borrows a port's MAC loses it with that port, and the other pods their gateway for long enough to seem lost.
func TestNodesBridgesHaveMACsOfTheirOwn(t *testing.T) {
	needs(t, nodeAccess)
	s := parallel(t)
	links, err := net.Interfaces()
	s.Must(err)
	owners := map[string]string{}
	for _, link := range links {
		if mac := link.HardwareAddr.String(); link.Flags&net.FlagBroadcast != 0 && link.Flags&net.FlagUp != 0 {
			s.Equal(owners[mac], "")
			owners[mac] = link.Name
		}
	}
}

// nodeFolder returns where onenode keeps a node's files.
func nodeFolder(node string) string {
	return filepath.Join(os.Getenv("ONENODE_STATE"), strings.TrimPrefix(node, firstNode))
}

// preferSecondNode starts pods there, and lets their replacements go to the first.
func preferSecondNode(spec *corev1.PodSpec, _ *corev1.Container) {
	spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
		Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{secondNode}},
		}},
	}}}}
}

// cut pulls the second node's cable, and keeps new pods from it until mend is called or the test ends. Its pods run on.
func (s *space) cut() (mend func()) {
	s.Helper()
	s.kubectl("cordon", secondNode)
	s.must(command(nil, onenode, "cut", "1"))
	mend = sync.OnceFunc(func() {
		s.must(command(nil, onenode, "mend", "1"))
		s.kubectl("wait", "--for=condition=Ready", "node/"+secondNode, "--timeout=3m")
		s.kubectl("uncordon", secondNode)
	})
	s.Cleanup(mend)
	return mend
}

// abandon does what an operator does about a lost node: it deletes the namespace's pods there with --force.
func (s *space) abandon() {
	s.Helper()
	s.kubectl("delete", "pods", "--field-selector", "spec.nodeName="+secondNode, "--force", "--wait=false")
}

func withNodeName(_ *corev1.PodSpec, main *corev1.Container) {
	main.Env = append(main.Env, corev1.EnvVar{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}})
}

// awaitNoAgents returns once no saving sidecar runs on any node, as one of a pod that was deleted by force may.
func (s *space) awaitNoAgents() {
	s.Helper()
	s.Eventually(func() error {
		out, _ := command(nil, "pgrep", "-af", "^/jobwire-agent persist")
		return kube.Expect(out == "", "no sidecar", out)
	})
}
