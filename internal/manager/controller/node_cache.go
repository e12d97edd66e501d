package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"jobwire.io/jobwire/internal/plan/moves"
)

// nodesPerPage keeps a page of whole nodes near 1 MiB.
const nodesPerPage = 100

// NewInformer returns the cache's maker of informers. With marks, that of nodes lists them in pages and trims each page.
// An informer by itself trims nothing until it has the whole list, which for 5,000 nodes takes 150 MiB.
func NewInformer(marks *moves.Marks) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer {
	return func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		if _, isNode := kind.(*corev1.Node); isNode && marks != nil {
			source = inTrimmedPages(toolscache.ToListerWatcherWithContext(source), *marks)
		}
		return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
	}
}

// trimNode is for the nodes that come by a watch.
func trimNode(marks moves.Marks) toolscache.TransformFunc {
	return func(item any) (any, error) {
		if node, ok := item.(*corev1.Node); ok {
			marks.Trim(node)
		}
		return item, nil
	}
}

func inTrimmedPages(nodes toolscache.ListerWatcherWithContext, marks moves.Marks) *toolscache.ListWatch {
	listPage := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// The API server ignores the limit of a list that may be stale.
		options.ResourceVersion = ""
		options.ResourceVersionMatch = ""
		options.Limit = nodesPerPage
		page, err := nodes.ListWithContext(ctx, options)
		if list, isList := page.(*corev1.NodeList); isList && err == nil {
			for i := range list.Items {
				marks.Trim(&list.Items[i])
			}
		}
		return page, err
	}
	return &toolscache.ListWatch{ListWithContextFunc: listPage, WatchFuncWithContext: nodes.WatchWithContext}
}
