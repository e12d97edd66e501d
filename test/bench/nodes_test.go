package bench

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
)

// usualNode is as large as a cloud's: it has 30 labels, and the 50 images that a kubelet lists.
func usualNode(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{}}}
	for label := range 30 {
		node.Labels[fmt.Sprint("example.test/label-", label)] = "value"
	}
	for image := range 50 {
		name := fmt.Sprint("example.test/team/image-", image)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + ":1", name + "@sha256:" + strings.Repeat("0", 64)}})
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue, Message: "as the kubelet has found"})
	}
	return node
}

// BenchmarkMemoryBesideNodes has each node report once, which a kubelet does each five minutes. A second manager then starts among them.
func BenchmarkMemoryBesideNodes(b *testing.B) {
	const nodes = 5000
	p := startPlane(b)
	start := func(address string) *plane.Manager {
		m := must(p.StartManager(program("manager"), address, io.Discard, "--lease=2m", "--memory-limit=1Gi", "--move-members", "--removal-taints=going"))
		b.Cleanup(m.Stop)
		time.Sleep(3 * time.Second)
		return m
	}
	first := start(p.Address)
	idle := memory(first.PID(), "VmRSS")
	n := kube.New(b, p.Config)
	concurrently(nodes, creators, func(i int) error { return n.API.Create(b.Context(), usualNode(i)) })
	concurrently(nodes, creators, func(i int) error {
		report := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().Format(time.RFC3339))
		return n.API.Status().Patch(b.Context(), &corev1.Node{ObjectMeta: kube.Named(fmt.Sprint("node-", i))}, client.RawPatch(types.StrategicMergePatchType, []byte(report)))
	})
	time.Sleep(3 * time.Second)
	b.ReportMetric(memory(first.PID(), "VmRSS")-idle, "MiB-more")
	b.ReportMetric(memory(first.PID(), "VmHWM")-idle, "MiB-more-at-peak")
	first.Stop()
	b.ReportMetric(memory(start(p.Address).PID(), "VmHWM")-idle, "MiB-more-at-a-start")
}
