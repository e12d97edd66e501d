package controller

import (
	"context"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cacheLag is the longest to wait for the cache. Going on without it costs repeated writes and nothing worse.
const cacheLag = 5 * time.Second

// writes are the objects that one reconciliation has written. The next waits until the cache has them, or it would write them again.
type writes struct {
	mutex sync.Mutex
	list  []write
}

type write struct {
	kind    reflect.Type
	key     client.ObjectKey
	version string
	created bool
}

func (w *writes) add(object client.Object, created bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.list = append(w.list, write{reflect.TypeOf(object).Elem(), client.ObjectKeyFromObject(object), object.GetResourceVersion(), created})
}

func (w *writes) await(ctx context.Context, cached client.Reader) {
	_ = wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, cacheLag, true, func(ctx context.Context) (bool, error) {
		for len(w.list) > 0 && w.list[0].seenBy(ctx, cached) {
			w.list = w.list[1:]
		}
		return len(w.list) == 0, nil
	})
}

func (w write) seenBy(ctx context.Context, cached client.Reader) bool {
	object := reflect.New(w.kind).Interface().(client.Object)
	if err := cached.Get(ctx, w.key, object, client.UnsafeDisableDeepCopy); err != nil {
		return !apierrors.IsNotFound(err) || !w.created
	}
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), w.version)
	return err != nil || order >= 0
}
