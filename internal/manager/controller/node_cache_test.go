package controller

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/test/expect"
)

func TestAllNodesAreListedInTrimmedPages(t *testing.T) {
	const count = 2*nodesPerPage + 1
	server := &toolscache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		expect.Equal(t, fmt.Sprint(options.Limit, options.ResourceVersion), fmt.Sprint(nodesPerPage))
		first, _ := strconv.Atoi(options.Continue) // the first page has none
		page := &corev1.NodeList{}
		for i := first; i < min(first+nodesPerPage, count); i++ {
			page.Items = append(page.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Labels: map[string]string{"a": "b"}}})
		}
		if next := first + nodesPerPage; next < count {
			page.Continue = fmt.Sprint(next)
		}
		return page, nil
	}}
	list, _, err := pager.New(inTrimmedPages(server, moves.Marks{}).ListWithContext).List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	expect.Error(t, err, "")
	nodes := expect.Must(meta.ExtractList(list))
	expect.Equal(t, len(nodes), count)
	expect.Equal(t, nodes[count-1].(*corev1.Node).ObjectMeta, metav1.ObjectMeta{Name: fmt.Sprint(count - 1)})
}
