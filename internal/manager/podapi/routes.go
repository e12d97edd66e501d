// Package podapi takes secret:// outputs and reports from pods, whose own accounts need no rights.
package podapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// maxBody holds a full Secret in base64, and its keys.
	maxBody = 2 << 20
	// receiptDigits of a digest tell versions apart, and leave room in a termination message.
	receiptDigits = 16
	// maxBodies bounds the memory that requests can take.
	maxBodies = 8
)

type publisher struct {
	live   client.Client
	bodies chan struct{}
}

// New returns the handler for protocol.PublishPath.
func New(live client.Client, cached client.Reader) http.Handler {
	return forPods(live, cached, protocol.TokenAudience, (&publisher{live: live, bodies: make(chan struct{}, maxBodies)}).publish)
}

func (h *publisher) publish(ctx context.Context, pod *corev1.Pod, body io.Reader) (protocol.Receipt, error) {
	select {
	case h.bodies <- struct{}{}:
		defer func() { <-h.bodies }()
	case <-ctx.Done():
		return protocol.Receipt{}, ctx.Err()
	}
	publication, err := decode[protocol.Publication](body, maxBody, "a Secret holds at most 1 MiB")
	if err != nil {
		return protocol.Receipt{}, err
	}
	target, found := facts.Destinations(pod)[publication.Container]
	if !found || target.Scheme != location.Secret {
		return protocol.Receipt{}, refusal{http.StatusForbidden, fmt.Errorf("the pod's spec names no Secret for a container %q", publication.Container)}
	}
	writer := facts.NewPod(pod, nil, "").Signal().Writer
	if writer == nil {
		return protocol.Receipt{}, refusal{http.StatusForbidden, errors.New("the pod has no rank yet")}
	}
	name, err := (&series{client: h.live, namespace: pod.Namespace, target: target, writer: *writer}).add(ctx, publication.Files)
	return protocol.Receipt{Secret: name, Digest: protocol.Digest(publication.Files)[:receiptDigits]}, err
}

// Reports returns the handler for protocol.ReportPath. It keeps each report on its pod, for the controller and for "jobwire status".
func Reports(live client.Client, cached client.Reader) http.Handler {
	return forPods(live, cached, protocol.TokenAudience, func(ctx context.Context, pod *corev1.Pod, body io.Reader) (none struct{}, err error) {
		report, err := decode[protocol.Report](body, protocol.MaxReport, "the report is too long")
		if err != nil {
			return none, err
		}
		if !slices.Contains(protocol.Reporters, report.Container) {
			return none, refusal{http.StatusForbidden, fmt.Errorf("a container %q sends no reports", report.Container)}
		}
		// The UID is in the patch only if the original lacks it, and keeps it from a new pod of the same name.
		before := pod.DeepCopy()
		before.UID = ""
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, protocol.ReportAnnotation(report.Container), protocol.Encode(report))
		return none, live.Patch(ctx, pod, client.MergeFrom(before))
	})
}
