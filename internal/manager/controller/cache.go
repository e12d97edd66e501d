package controller

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
)

// Cached returns what the manager's cache must hold: labelled objects, and the gist of every workload.
func Cached() map[client.Object]cache.ByObject {
	labelled, _ := labels.Parse(job.IDLabel) // a constant
	trimmed := cache.ByObject{Label: labelled, Transform: trim}
	byObject := map[client.Object]cache.ByObject{&corev1.Pod{}: trimmed}
	for _, kind := range observe.Kinds() {
		byObject[kind.Object] = trimmed
	}
	for _, object := range workload.Kinds() {
		byObject[object] = cache.ByObject{Transform: trim}
	}
	return byObject
}

func trim(item any) (any, error) {
	switch object := item.(type) {
	case *corev1.Pod:
		facts.Trim(object)
	case client.Object:
		object.SetManagedFields(nil)
		workload.Trim(object)
	}
	return item, nil
}
