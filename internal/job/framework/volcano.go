package framework

import (
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

var volcano = Framework{
	Name:          "volcano",
	BareSubdomain: true,
	FilesDir:      "/etc/volcano",
	Env: func(int) []corev1.EnvVar {
		index := AnnotationField(protocol.IndexAnnotation)
		return []corev1.EnvVar{FromField("VC_TASK_INDEX", index), FromField("VK_TASK_INDEX", index)}
	},
	Shared: func(peers []Peer) Shared {
		tasks := map[string][]string{}
		for _, p := range peers {
			tasks[p.Role] = append(tasks[p.Role], p.Host)
		}
		shared := Shared{Env: map[string]string{}, Files: map[string]string{}}
		for role, hosts := range tasks {
			shared.Files[strings.ReplaceAll(role, "-", "_")+".host"] = strings.Join(hosts, "\n")
			shared.Env["VC_"+job.Variable(role)+"_HOSTS"] = strings.Join(hosts, ",")
			shared.Env["VC_"+job.Variable(role)+"_NUM"] = strconv.Itoa(len(hosts))
		}
		maps.Copy(shared.Files, shared.Env)
		return shared
	},
}
