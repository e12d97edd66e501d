package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// pace spaces the passes over a job by its size. A pass reads every member, so N events must not cost N passes.
type pace struct {
	pods sync.Map
}

func (p *pace) record(req reconcile.Request, pods int) {
	if pods == 0 {
		p.pods.Delete(req)
	} else {
		p.pods.Store(req, pods)
	}
}

func (p *pace) delay(req reconcile.Request) time.Duration {
	stored, _ := p.pods.Load(req)
	pods, _ := stored.(int)
	return time.Duration(pods) * 100 * time.Microsecond
}

func (p *pace) handler(jobOf func(client.Object) string) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	enqueue := func(q queue, objects ...client.Object) {
		for _, object := range objects {
			if id := jobOf(object); id != "" {
				req := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: id}}
				q.AddAfter(req, p.delay(req))
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(q, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { enqueue(q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(q, e.Object) },
	}
}
