package objects_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

func names(w *world.World) (names []string) {
	for _, object := range w.Plan.Objects {
		names = append(names, reflect.TypeOf(object).Elem().Name()+" "+object.GetName())
	}
	return names[3:]
}

func TestWhichObjectsAJobGetsBesideItsThreeConfigMaps(t *testing.T) {
	ports := protocol.PodSettings{Ports: []protocol.Port{{Name: "http", Number: 80}}}
	for name, c := range map[string]struct {
		roles []protocol.PodSettings
		want  []string
	}{
		"the label alone":       {[]protocol.PodSettings{{}}, []string{"Service j-peers", "NetworkPolicy j-peers"}},
		"no policy":             {[]protocol.PodSettings{{Open: true}}, []string{"Service j-peers"}},
		"ports":                 {[]protocol.PodSettings{ports}, []string{"Service j-peers", "Service j-a", "NetworkPolicy j-peers"}},
		"ports in one of three": {[]protocol.PodSettings{{Open: true}, ports, {}}, []string{"Service j-peers", "Service j-b", "NetworkPolicy j-peers", "NetworkPolicy j-b"}},
		"mpi":                   {[]protocol.PodSettings{{Frameworks: []string{"mpi"}}}, []string{"ConfigMap j-env", "ConfigMap j-env.mpi", "Secret j-key", "Service j-peers", "NetworkPolicy j-peers"}},
		"volcano":               {[]protocol.PodSettings{{Frameworks: []string{"volcano"}, Open: true}}, []string{"ConfigMap j-env", "ConfigMap j-env.volcano", "Service j-peers", "Service j"}},
	} {
		w := world.New()
		for i, settings := range c.roles {
			w.Pod(w.Workload(string(rune('a'+i)), 1, true), 0, settings)
		}
		w.After(0)
		t.Run(name, func(t *testing.T) { expect.Equal(t, names(w), c.want) })
	}
}

func TestFilesAndVariables(t *testing.T) {
	w := world.New()
	w.Pod(w.Workload("a", 2, true), 0, protocol.PodSettings{})
	w.Pod(w.Workload("b-c", 1, false), 7, protocol.PodSettings{})
	w.After(0)
	expect.Equal(t, w.Data("j-hosts"), map[string]string{"hosts": "a-0.j-peers\na-1.j-peers\nb-c-7.j-peers\n", "a.host": "a-0.j-peers\na-1.j-peers\n", "b-c.host": "b-c-7.j-peers\n"})
	expect.Equal(t, w.Data("j-env"), map[string]string{
		"JOBWIRE_SIZE": "3", "JOBWIRE_HOSTS": "a-0.j-peers,a-1.j-peers,b-c-7.j-peers", "JOBWIRE_LEADER": "a-0.j-peers.n.svc.c",
		"JOBWIRE_A_NUM": "2", "JOBWIRE_A_HOSTS": "a-0.j-peers,a-1.j-peers", "JOBWIRE_B_C_NUM": "1", "JOBWIRE_B_C_HOSTS": "b-c-7.j-peers",
	})
}

// Ambient Istio carries all traffic between pods to port 15008, which a NetworkPolicy must admit.
func TestMembersMayReachEachOtherOnAnyPort(t *testing.T) {
	w := world.New()
	w.Pod(w.Workload("a", 1, true), 0, protocol.PodSettings{Ports: []protocol.Port{{Number: 80}}})
	w.After(0)
	expect.Equal(t, &w.Plan.Objects[len(w.Plan.Objects)-1].(*networkingv1.NetworkPolicy).Spec, expect.YAML[networkingv1.NetworkPolicySpec](`{
		podSelector: {matchLabels: {jobwire.io/id: j}}, policyTypes: [Ingress],
		ingress: [{from: [{podSelector: {matchLabels: {jobwire.io/id: j}}}]}, {from: [{podSelector: {}}], ports: [{protocol: TCP, port: 80}]}]}`))
}

func TestALargeJobLosesVariablesAndThenIsRefused(t *testing.T) {
	w, name := world.New(), strings.Repeat("n", 50)
	o := w.Workload(name, 10000, true)
	pod := w.Pod(o, 0, protocol.PodSettings{})
	w.Pass(false)
	expect.Equal(t, slices.Sorted(maps.Keys(w.Data("j-env"))), []string{"JOBWIRE_LEADER", "JOBWIRE_" + strings.ToUpper(name) + "_NUM", "JOBWIRE_SIZE"})
	expect.Equal(t, w.Data("j-hosts.roles")[name+".host"], w.Data("j-hosts")["hosts"])
	expect.Equal(t, w.Plan.Notes[0].Reason, note.VariableTooLong)

	o.Size = 20000
	w.After(0)
	expect.Equal(t, fmt.Sprint(len(w.Plan.Objects), world.Ranks(pod), w.Plan.Notes[1].Reason), "0-RosterTooLarge")
}
