package submit

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/location"
)

// Store is the value of --store, below which all that a run keeps has its folder.
type Store struct {
	location.Location
	kept location.Retention
}

// ParseStore takes the parameters keep and every for the checkpoint.
func ParseStore(text string) (*Store, error) {
	at, kept, err := location.ParseKept(text)
	if err == nil && strings.ContainsAny(at.Path, "{#") {
		err = errors.New("write a plain folder; jobwire adds the namespace, the job and the run")
	}
	if err != nil {
		return nil, fmt.Errorf("--store %s: %w", location.Redact(text), err)
	}
	return &Store{at, kept}, nil
}

func (s *Store) below(names ...string) location.Location {
	at := s.Location
	at.Path = path.Join(at.Path, path.Join(names...))
	return at
}

// Code returns where the archive with a checksum is.
func (s *Store) Code(checksum string) location.Location { return s.below(runstore.CodeKey(checksum)) }

// Checkpoints returns the folder that has a checkpoint for each run of a job, or with more names one below it.
func (s *Store) Checkpoints(names ...string) location.Location {
	return s.below(runstore.Checkpoints, path.Join(names...))
}

func (s *Store) annotations(ofRun string) map[string]string {
	checkpoint := s.Checkpoints(ofRun)
	retention := url.Values{}
	if s.kept.Keep > 0 {
		retention.Set("keep", strconv.Itoa(s.kept.Keep))
	}
	if s.kept.Every > 0 {
		retention.Set("every", s.kept.Every.String())
	}
	checkpoint.Query = strings.Trim(checkpoint.Query+"&"+retention.Encode(), "&")
	return map[string]string{
		"checkpoint": checkpoint.String(),
		"output":     s.below(runstore.Outputs, "{namespace}/{job}/{run}/{member}").String(),
		"record":     s.below(runstore.Records).String(),
	}
}

const (
	// MaxSecret is the most that a Secret holds.
	MaxSecret = corev1.MaxSecretSize
	secretKey = "code.tar.gz"
)

// CodeSecret returns the Secret in which a small folder travels, and the URL of its archive.
func CodeSecret(job, checksum string, archive []byte) (secret *corev1.Secret, address string) {
	const digits = 10
	secret = newSecret(job+"-code-"+checksum[:digits], map[string][]byte{secretKey: archive})
	return secret, location.Secret + "://" + secret.Name + "/" + secretKey
}

func newSecret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name}, Immutable: new(true), Data: data}
}
