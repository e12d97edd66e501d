package status

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

const (
	// maxLastOutputs bounds the requests to kubelets for one call, and lastOutputsAtOnce those that are under way.
	maxLastOutputs, lastOutputsAtOnce = 256, 32
)

// LastOutput returns when a container last printed a line, or the zero time if that cannot be found out at once.
func (c Cluster) LastOutput(ctx context.Context, pod *corev1.Pod, container string) time.Time {
	stamp, _, _ := strings.Cut(c.lastLine(ctx, pod, corev1.PodLogOptions{Container: container, Timestamps: true}), " ")
	at, _ := time.Parse(time.RFC3339Nano, stamp) // an empty log has no time
	return at
}

// AddLastOutputs sets LastOutput for a job's running members. It costs a request for each, so List leaves it out.
func (c Cluster) AddLastOutputs(ctx context.Context, j *Job) {
	var reading errgroup.Group
	reading.SetLimit(lastOutputsAtOnce)
	asked := 0
	for i := range j.Members {
		m := &j.Members[i]
		if m.State != Running || asked == maxLastOutputs {
			continue
		}
		asked++
		reading.Go(func() error {
			for _, container := range m.containers {
				pod := &corev1.Pod{}
				pod.Namespace = j.Namespace
				pod.Name = m.Pod
				if at := c.LastOutput(ctx, pod, container); at.After(m.LastOutput) {
					m.LastOutput = at.UTC()
				}
			}
			return nil
		})
	}
	_ = reading.Wait() // none fails
}
