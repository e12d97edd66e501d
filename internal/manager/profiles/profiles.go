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

	// parsed holds an entry for each ConfigMap's key.
	parsed sync.Map
}

type entry struct {
	version string
	profile *mutate.Profile
}

var _ toolscache.ResourceEventHandler = (*Store)(nil)

func (s *Store) entry(key types.NamespacedName) entry {
	stored, _ := s.parsed.Load(key)
	known, _ := stored.(entry)
	return known
}

// Find returns a profile, or nil if there is none.
func (s *Store) Find(ctx context.Context, namespace, name string) (*mutate.Profile, error) {
	key := preview.ProfileKey(s.Home, namespace, name)
	if profile := s.entry(key).profile; profile != nil {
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
	if !ok || s.entry(client.ObjectKeyFromObject(configMap)).version == configMap.ResourceVersion {
		return
	}
	profile, err := preview.ParseProfile(configMap)
	if err != nil {
		s.Events.Event(configMap, corev1.EventTypeWarning, "InvalidProfile", err.Error())
	}
	s.parsed.Store(client.ObjectKeyFromObject(configMap), entry{configMap.ResourceVersion, profile})
}

// OnUpdate is like OnAdd.
func (s *Store) OnUpdate(_, item any) { s.OnAdd(item, false) }

// OnDelete forgets a profile.
func (s *Store) OnDelete(item any) {
	if name, err := toolscache.DeletionHandlingObjectToName(item); err == nil {
		s.parsed.Delete(name.AsNamespacedName())
	}
}
