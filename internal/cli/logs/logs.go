// Package logs shows the output of a job's members as one.
package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record/recordstore"
)

// MaxFollowed bounds the connections to kubelets.
const MaxFollowed = 256

// Cluster is what logs reads.
type Cluster struct {
	Pods func(context.Context) ([]corev1.Pod, error)
	Open func(ctx context.Context, pod *corev1.Pod, options *corev1.PodLogOptions) (io.ReadCloser, error)
	// Over reports whether the job will have no more pods.
	Over func(context.Context) bool
}

// Choice says whose lines to show. Its zero value chooses the wired containers of all members.
type Choice struct {
	Ranks []int
	Roles []string
	// Pod chooses one pod. A record knows it as that of Member.
	Pod, Member, Container string
	Attempt                *int
	// Tail is how many lines of each container, from the end.
	Tail *int
	// Failure chooses the lines that show how each container's program has failed.
	Failure bool
}

// Viewer shows one job's logs.
type Viewer struct {
	Cluster
	Choice
	Printer
	// Record has the lines of the pods that have gone, unless it is nil.
	Record *recordstore.Run
	// Warn is told of a log that cannot be read, which keeps no other from being shown.
	Warn func(string)

	sources map[string]*source
}

// Show prints what there is, in the order of time.
func (v *Viewer) Show(ctx context.Context) error {
	sources, err := v.find(ctx)
	if err != nil {
		return err
	}
	sources, err = v.withRecorded(ctx, sources)
	if err := v.recordUnread(err, sources); err != nil {
		return err
	}
	if len(sources) == 0 {
		return errors.New("no container that has started matches; jobwire status lists the members")
	}
	switch err := v.merge(ctx, sources); {
	case err != nil:
		return err
	case slices.ContainsFunc(sources, func(s *source) bool { return s.warned }):
		return errors.New("some logs could not be read")
	case v.Attempt != nil && !v.marked[*v.Attempt]:
		return fmt.Errorf("no log has the start of attempt %d; jobwire status lists the attempts, and without jobwire.io/record a pod's log goes with the pod", *v.Attempt)
	}
	return nil
}

// Follow prints what there is and what comes, from replacements too, until the job is over.
func (v *Viewer) Follow(ctx context.Context, every time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer cancel()
	for first, over := true, false; ; first = false {
		sources, err := v.find(ctx)
		switch {
		case len(sources) > MaxFollowed:
			return fmt.Errorf("that is %d containers, and at most %d can be followed; choose some with --rank or --role", len(sources), MaxFollowed)
		case err == nil && first:
			err = v.showBacklog(ctx, sources)
		case err != nil && !first && ctx.Err() == nil:
			v.Warn(err.Error())
			err = nil
		}
		err = cmp.Or(err, v.failure())
		if err != nil {
			return err
		}
		// The job's end is asked for before the pods are, so that a last pod's lines are not missed.
		busy := false
		for _, s := range sources {
			if pod := s.pod.Load(); s.busy.Load() {
				busy = true
			} else if s.unread(pod) {
				busy = busy || !s.warned
				s.busy.Store(true)
				streams.Go(func() { v.follow(ctx, s, pod) })
			}
		}
		if over && !busy {
			return nil
		}
		over = !busy && v.Over(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(every):
		}
	}
}

func (v *Viewer) showBacklog(ctx context.Context, live []*source) error {
	all, err := v.withRecorded(ctx, slices.Clone(live))
	if err := v.recordUnread(err, all); err != nil {
		return err
	}
	return v.merge(ctx, all)
}

// find returns the chosen containers that have started.
func (v *Viewer) find(ctx context.Context) (found []*source, err error) {
	pods, err := v.Pods(ctx)
	known := v.sources
	if err == nil {
		v.sources = map[string]*source{}
	}
	for i := range pods {
		pod := facts.NewPod(&pods[i], nil, "")
		containers := v.containersOf(pod)
		for _, name := range containers {
			if !pod.HasRun(name) {
				continue
			}
			key := string(pod.UID) + "/" + name
			member := pod.MemberName()
			if !pod.Told {
				member = pod.Name
			}
			if len(containers) > 1 {
				member += "/" + name
			}
			s := cmp.Or(known[key], &source{member: member, rank: pod.Rank, container: name, attempt: noAttempt})
			s.pod.Store(pod)
			v.sources[key] = s
			found = append(found, s)
			v.fit(member)
		}
	}
	slices.SortStableFunc(found, func(a, b *source) int { return a.rank - b.rank })
	return found, err
}

func (v *Viewer) containersOf(pod *facts.Pod) (names []string) {
	switch {
	case len(v.Ranks) > 0 && (!pod.Told || !slices.Contains(v.Ranks, pod.Rank)):
	case len(v.Roles) > 0 && !slices.ContainsFunc(v.Roles, func(role string) bool { return job.Role(role) == pod.Role }):
	case v.Pod != "" && v.Pod != pod.Name:
	case v.Container != "":
		return []string{v.Container}
	default:
		for _, c := range pod.Spec.Containers {
			if pod.Wires(c) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

func (v *Viewer) follow(ctx context.Context, s *source, pod *facts.Pod) {
	defer s.busy.Store(false)
	err := s.read(ctx, v.Cluster, pod, corev1.PodLogOptions{Follow: true}, func(l line) {
		if v.wants(l) {
			v.print(s, l)
		}
	})
	v.warnOf(ctx, s, err)
}

func (c Choice) wants(l line) bool { return c.Attempt == nil || *c.Attempt == l.Attempt }

// tailWithMarks is how many lines to read for Tail, since an attempt's marks are not shown as lines.
func (c Choice) tailWithMarks() *int {
	if c.Tail == nil {
		return nil
	}
	return new(*c.Tail + protocol.MarksPerAttempt)
}

func (v *Viewer) warnOf(ctx context.Context, s *source, err error) {
	if err != nil && ctx.Err() == nil && !s.warned {
		v.Warn(fmt.Sprintf("the log of %s cannot be read: %v", s.member, err))
	}
	s.warned = err != nil
}
