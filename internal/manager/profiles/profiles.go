// Package profiles keeps the cluster's profiles parsed, once for each version.
package profiles

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
)

// Store holds the profiles that an informer has told it of.
type Store struct {
	// Home is jobwire's namespace.
	Home   string
	Live   client.Reader
	Events record.EventRecorder

	mutex  sync.RWMutex
	parsed map[types.NamespacedName]entry
}

type entry struct {
	version string
	profile *mutate.Profile
}

var _ toolscache.ResourceEventHandler = (*Store)(nil)

// Find returns a profile, or nil if there is none.
func (s *Store) Find(ctx context.Context, namespace, name string) (*mutate.Profile, error) {
	key := preview.ProfileKey(s.Home, namespace, name)
	s.mutex.RLock()
	profile := s.parsed[key].profile
	s.mutex.RUnlock()
	if profile != nil {
		return profile, nil
	}
	// It may have been created, or corrected, a moment ago.
	var configMap corev1.ConfigMap
	if err := s.Live.Get(ctx, key, &configMap); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return preview.ParseProfile(&configMap)
}

// OnAdd parses a profile, and reports its faults on it.
func (s *Store) OnAdd(item any, _ bool) {
	configMap, ok := item.(*corev1.ConfigMap)
	if !ok {
		return
	}
	key := client.ObjectKeyFromObject(configMap)
	s.mutex.RLock()
	known := s.parsed[key].version == configMap.ResourceVersion
	s.mutex.RUnlock()
	if known {
		return
	}
	profile, err := preview.ParseProfile(configMap)
	if err != nil {
		s.Events.Event(configMap, corev1.EventTypeWarning, "InvalidProfile", err.Error())
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.parsed == nil {
		s.parsed = map[types.NamespacedName]entry{}
	}
	s.parsed[key] = entry{configMap.ResourceVersion, profile}
}

// OnUpdate is like OnAdd.
func (s *Store) OnUpdate(_, item any) { s.OnAdd(item, false) }

// OnDelete forgets a profile.
func (s *Store) OnDelete(item any) {
	if name, err := toolscache.DeletionHandlingObjectToName(item); err == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.parsed, name.AsNamespacedName())
	}
}
