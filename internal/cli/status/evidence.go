package status

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// Cluster is what status reads.
type Cluster struct {
	client.Client
	OpenLog func(context.Context, *corev1.Pod, *corev1.PodLogOptions) (io.ReadCloser, error)
}

// lastLine returns that of a container's log, or "" if it cannot be read at once.
func (c Cluster) lastLine(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) string {
	const longest, timeout = 4 << 10, 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	options.TailLines = new(int64(1))
	options.LimitBytes = new(int64(longest))
	log, err := c.OpenLog(ctx, pod, &options)
	if err != nil {
		return ""
	}
	defer log.Close()
	line, _ := io.ReadAll(log)
	return string(line)
}

// evidence is what the pods' own status does not show.
type evidence struct {
	// nodes is by name, and has nil for one that is gone. It is nil if the user may not read nodes.
	nodes map[string]*corev1.Node
	// events has each pod's last Event from the kubelet or the node controller.
	events map[types.UID]*corev1.Event
	// lastLines has the last line of the log, for the pods whose wrapper or barrier may be waiting.
	lastLines map[types.UID]string
}

// surroundings reads evidence, and what is the same for all jobs only once.
type surroundings struct {
	Cluster
	nodes     map[string]*corev1.Node
	forbidden bool
	events    map[string]map[types.UID]*corev1.Event
}

func (s *surroundings) of(ctx context.Context, seen *observe.Observation) (f evidence, err error) {
	// A node that is lost leaves none of its pods Ready, and only such pods have Events worth reading.
	unready := slices.DeleteFunc(slices.Clone(seen.Pods), func(pod *facts.Pod) bool {
		isHealthy := pod.Condition(corev1.PodReady).Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		return pod.Stopped() || pod.Spec.NodeName == "" || isHealthy
	})
	if len(unready) > 0 {
		f.events, err = s.eventsIn(ctx, seen.Namespace)
		if err != nil {
			return f, err
		}
		f.nodes, err = s.allNodes(ctx)
		if err != nil {
			return f, err
		}
	}
	f.lastLines = s.lastLines(ctx, seen)
	return f, nil
}

func (s *surroundings) allNodes(ctx context.Context) (map[string]*corev1.Node, error) {
	if s.nodes != nil || s.forbidden {
		return s.nodes, nil
	}
	var list corev1.NodeList
	err := s.List(ctx, &list)
	s.forbidden = apierrors.IsForbidden(err)
	if s.forbidden {
		return nil, nil
	}
	s.nodes = map[string]*corev1.Node{}
	for i := range list.Items {
		s.nodes[list.Items[i].Name] = &list.Items[i]
	}
	return s.nodes, err
}

func (s *surroundings) eventsIn(ctx context.Context, namespace string) (map[types.UID]*corev1.Event, error) {
	if known := s.events[namespace]; known != nil {
		return known, nil
	}
	var list corev1.EventList
	if err := s.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"involvedObject.kind": "Pod"}); err != nil {
		return nil, err
	}
	last := map[types.UID]*corev1.Event{}
	slices.SortStableFunc(list.Items, byTime)
	for i, event := range list.Items {
		if source := event.Source.Component; source == "kubelet" || source == "node-controller" || source == "attachdetach-controller" {
			last[event.InvolvedObject.UID] = &list.Items[i]
		}
	}
	s.events[namespace] = last
	return last, nil
}

// maxLogs bounds the requests for one job. What holds up one member holds up most, so a few show it.
const maxLogs = 32

// lastLines reads the logs that may tell of a wait. It passes over pods whose node is lost, which would not answer.
func (s *surroundings) lastLines(ctx context.Context, seen *observe.Observation) map[types.UID]string {
	lines := map[types.UID]string{}
	var mutex sync.Mutex
	var reading sync.WaitGroup
	asked := 0
	for _, pod := range seen.Pods {
		container := mayBeWaitingIn(pod, seen)
		// The node controller changes only one of the two.
		kubeletMayBeLost := pod.Condition(corev1.ContainersReady).Status != pod.Condition(corev1.PodReady).Status
		hasLog := container != "" && pod.Active() && !kubeletMayBeLost
		if !hasLog || asked == maxLogs {
			continue
		}
		asked++
		reading.Go(func() {
			line := s.lastLine(ctx, pod.Pod, corev1.PodLogOptions{Container: container})
			mutex.Lock()
			defer mutex.Unlock()
			lines[pod.UID] = line
		})
	}
	reading.Wait()
	return lines
}

// mayBeWaitingIn returns the container whose log may tell of a wait that nothing else shows, or "".
func mayBeWaitingIn(pod *facts.Pod, seen *observe.Observation) string {
	wait := pod.Settings.Wait
	if wait != nil && pod.Signal().Start != nil {
		if running := pod.Container(wait.In).State.Running; running != nil && seen.Now.Sub(running.StartedAt.Time) < wait.Timeout+time.Minute {
			return wait.In
		}
	}
	main := slices.IndexFunc(pod.Spec.Containers, pod.Wires)
	if main < 0 || pod.Container(pod.Spec.Containers[main].Name).State.Running == nil {
		return ""
	}
	attempts := seen.Plan.Group.Attempts
	switch group := pod.Signal().Group; {
	case group == nil && pod.Settings.Checkpoint != "" && pod.Checkpoint().Since.IsZero():
	case group != nil && (pod.Rank == group.CoordinatorRank || someoneWaits(attempts)):
	default:
		return ""
	}
	return pod.Spec.Containers[main].Name
}

func someoneWaits(attempts protocol.Attempts) bool {
	return !attemptRuns(attempts) || len(attempts.Waits) > 0
}
