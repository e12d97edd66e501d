package podapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/protocol"
)

// Reports returns the handler for protocol.ReportPath. It keeps each report on its pod, for the controller and for "jobwire status".
func Reports(live client.Client, cached client.Reader) http.Handler {
	return forPods(live, cached, func(ctx context.Context, pod *corev1.Pod, body io.Reader) (none struct{}, err error) {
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
