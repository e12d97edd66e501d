package framework

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/test/expect"
)

func TestWhatEachFrameworkGives(t *testing.T) {
	peers := []Peer{{"head", "h.s", "h", 1, false}, {"worker", "w0.s", "w0", 2, false}, {"worker", "w1.s", "w1", 2, false}}
	for name, want := range map[string]string{
		"jax":        "JAX_COORDINATOR_ADDRESS=h:1234 JAX_NUM_PROCESSES=3 JAX_PROCESS_ID=",
		"xgboost":    "DMLC_NUM_WORKER=3 DMLC_TASK_ID= DMLC_TRACKER_PORT=9091 DMLC_TRACKER_URI=h",
		"lightning":  "LT_DEVICES=2 LT_NUM_NODES=3 MASTER_ADDR=h MASTER_PORT=29500 NODE_RANK= PL_TRAINER_DEVICES=2 PL_TRAINER_NUM_NODES=3",
		"ray":        "RAY_ADDRESS=h:6379",
		"pytorch":    "MASTER_ADDR=h MASTER_PORT=29500 NODE_RANK= PET_MASTER_ADDR=h PET_MASTER_PORT=29500 PET_NNODES=3 PET_NODE_RANK= PET_NPROC_PER_NODE=2 PL_TRAINER_NUM_NODES=3 RANK= WORLD_SIZE=3",
		"tensorflow": `JOBWIRE_TF_CLUSTER={"head":["h:2222"],"worker":["w0:2222","w1:2222"]} TF_CONFIG={"cluster":$(JOBWIRE_TF_CLUSTER),"task":{"type":"$(JOBWIRE_ROLE)","index":$(JOBWIRE_INDEX)}}`,
		"volcano":    "VC_HEAD_HOSTS=h.s VC_HEAD_NUM=1 VC_TASK_INDEX= VC_WORKER_HOSTS=w0.s,w1.s VC_WORKER_NUM=2 VK_TASK_INDEX=",
	} {
		f := Named([]string{name})[0]
		var got []string
		for name, value := range f.Shared(peers).Env {
			got = append(got, name+"="+value)
		}
		if f.Env != nil {
			for _, v := range f.Env(2) {
				got = append(got, v.Name+"="+v.Value)
			}
		}
		expect.Equal(t, strings.Join(slices.Sorted(slices.Values(got)), " "), want)
	}
	expect.Equal(t, deepspeed.Shared(peers).Files, map[string]string{"hostfile": "h slots=1\nw0 slots=2\nw1 slots=2\n"})
	peers[1].Role = "scheduler"
	expect.Equal(t, dask.Shared(peers).Env, map[string]string{"DASK_SCHEDULER_ADDRESS": "tcp://w0:8786"})
	peers[0].IsLauncher, peers[1].Role = true, "worker"
	expect.Equal(t, mpi.Shared(peers).Files, map[string]string{"mpi.hostfile": "w0 slots=2\nw1 slots=2\n", "mpich.hostfile": "w0:2\nw1:2\n"})
	expect.Equal(t, volcano.Shared(peers[1:]).Files, map[string]string{"worker.host": "w0.s\nw1.s", "VC_WORKER_HOSTS": "w0.s,w1.s", "VC_WORKER_NUM": "2"})
}

func TestBesideVolcanoTheFirstRoleLaunchesUnlessOneIsNamedSo(t *testing.T) {
	for _, c := range []struct{ frameworks, roles, role, want string }{
		{"volcano,mpi", "mpimaster,mpiworker", "mpimaster", "ready:mpiworker []"},
		{"mpi,volcano", "mpimaster,mpiworker", "mpiworker", "<nil> [mpimaster]"},
		{"volcano,mpi", "worker,launcher", "launcher", "ready:worker []"},
		{"mpi", "mpimaster,mpiworker", "mpimaster", "<nil> [launcher]"},
	} {
		s := job.Parse(map[string]string{job.RoleLabel: c.role}, map[string]string{job.Prefix + "framework": c.frameworks, job.Prefix + "roles": c.roles}, job.Defaults{Workload: "j"})
		Apply(s, &corev1.PodSpec{})
		expect.Equal(t, fmt.Sprint(s.Wait, s.Until), c.want)
	}
}

func TestDefaults(t *testing.T) {
	for _, c := range []struct{ frameworks, role, wait, want string }{
		{"pytorch", "worker", "", "peers [] j-peers"},
		{"pytorch", "worker", "none", "<nil> [] j-peers"},
		{"jax, ray", "worker", "", "ready:head [] j-peers"},
		{"ray, volcano", "head", "", "<nil> [] j"},
		{"mpi", "launcher", "", "ready:worker [] j-peers"},
		{"mpi", "worker", "", "<nil> [launcher] j-peers"},
		{"tensorflow", "boss", "", `jobwire.io/role: "boss": TensorFlow has no such task type; write one of chief, worker, ps, evaluator`},
		{"torch", "worker", "", `jobwire.io/framework: "torch": "torch" is unknown; did you mean "pytorch"?`},
	} {
		s := job.Parse(map[string]string{job.RoleLabel: c.role}, map[string]string{job.Prefix + "framework": c.frameworks, job.Prefix + "wait": c.wait}, job.Defaults{Workload: "j"})
		subdomain := Subdomain(s.ID, Apply(s, &corev1.PodSpec{}))
		expect.Equal(t, cmp.Or(strings.Join(s.Faults, ""), fmt.Sprint(s.Wait, s.Until, " ", subdomain)), c.want)
	}
}
