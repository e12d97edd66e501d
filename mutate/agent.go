package mutate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// added collects the containers to add. They go in last, so that the wired containers' paths stay true.
type added struct {
	// setup is the work of the first init container. One does it all, because each costs over a second.
	setup   protocol.Task
	volumes []volume
	// before and after surround the user's init containers.
	before, after []corev1.Container
	regular       []corev1.Container
	// imageVolume says that the pod mounts the agent's image.
	imageVolume bool
}

func addContainers(w *wiring) {
	a := &w.added
	spec := &w.pod.Spec
	if task := a.setup; hasWork(task) {
		name := protocol.SetupContainer
		if task.Wait > 0 {
			name = protocol.BarrierContainer
		}
		setup := w.agent(name, protocol.Prepare, task, append(a.volumes, signalVolume)...)
		w.addInputAccess(&setup, task.Inputs)
		a.before = slices.Insert(a.before, 0, setup)
	}
	if len(a.before)+len(a.after) == 0 && !a.imageVolume {
		return
	}
	prepend(&w.patch, "/spec/initContainers", &spec.InitContainers, a.before...)
	extend(&w.patch, "/spec/initContainers", &spec.InitContainers, a.after...)
	extend(&w.patch, "/spec/containers", &spec.Containers, a.regular...)
	for _, name := range w.options.AgentPullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(spec.ImagePullSecrets, secret) {
			extend(&w.patch, "/spec/imagePullSecrets", &spec.ImagePullSecrets, secret)
		}
	}
}

// agent returns an init container that runs one of the agent's commands.
func (w *wiring) agent(name, command string, task protocol.Task, volumes ...volume) corev1.Container {
	return w.agentWith(w.initResources(), name, command, task, volumes...)
}

func (w *wiring) agentWith(resources corev1.ResourceRequirements, name, command string, task protocol.Task, volumes ...volume) corev1.Container {
	task.Indexed = isIndexed(w.pod)
	if reachesStores(task) {
		task.Namespace = w.pod.Namespace
		task.Container = name
		task.Memory = protocol.MemoryLimit(resources.Limits.Memory().Value())
		task.Manager = "https://" + w.options.ManagerService + protocol.ReportPath
		volumes = append(slices.Clip(volumes), tokenVolume)
		w.settings.Reports = true
	}
	c := corev1.Container{
		Name:                     name,
		Image:                    w.options.AgentImage,
		ImagePullPolicy:          w.options.AgentPullPolicy,
		Command:                  []string{protocol.ImageAgent, command},
		Args:                     []string{task.Arg()},
		Resources:                resources,
		SecurityContext:          w.securityContext(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if task.Manager != "" && needsProxy(task.Output) {
		w.shareProxy(&c)
	}
	for _, v := range volumes {
		c.VolumeMounts = append(c.VolumeMounts, w.use(v))
	}
	return c
}

// needsProxy reports whether a container that reaches stores may need a proxy, given the output that it saves, if any.
func needsProxy(output *protocol.Output) bool {
	return output == nil || !slices.Contains([]string{location.Secret, location.Volume}, output.To.Scheme)
}

// sidecar returns a native sidecar, which runs beside the user's containers and is stopped after them.
func (w *wiring) sidecar(name, command string, task protocol.Task, volumes ...volume) corev1.Container {
	resources := w.sidecarResources(w.sidecarCPU(), w.sidecarMemory())
	if task.Checkpoint != nil {
		resources = w.checkpointResources()
	}
	c := w.agentWith(resources, name, command, task, volumes...)
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return c
}

// inImage makes an added container run in an image of the user's.
func (w *wiring) inImage(c *corev1.Container, image string, pull corev1.PullPolicy) {
	c.Image = image
	c.ImagePullPolicy = pull
	c.Command[0] = protocol.Wrapper
	// CUDA's images ask NVIDIA's runtime for every GPU of the node.
	c.Env = append(c.Env, corev1.EnvVar{Name: nvidiaDevicesVariable, Value: "void"})
	c.VolumeMounts = append(c.VolumeMounts, w.use(w.wrapperVolume()))
}

// wrapperVolume returns a volume with the wrapper. If that is a copy, it sees to it that the copy is made.
func (w *wiring) wrapperVolume() volume {
	bin := scratch(protocol.BinVolume, protocol.BinDir)
	if w.options.AgentImageVolume {
		w.added.imageVolume = true
		bin.source = corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: w.options.AgentImage, PullPolicy: w.options.AgentPullPolicy}}
	} else if !w.added.setup.Install {
		w.added.setup.Install = true
		w.added.setup.Small = true
		w.added.volumes = append(w.added.volumes, bin)
	}
	return bin.locked()
}

var stateVolume = scratch(protocol.StateVolume, protocol.StateDir)

// tokenSeconds is the shortest life that the API server gives a token. The kubelet renews it.
const tokenSeconds int64 = 600

// tokenVolume lets an added container call the manager, and nothing else.
var tokenVolume = projected(protocol.TokenVolume, protocol.TokenDir, corev1.VolumeProjection{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{
	Audience: protocol.TokenAudience, ExpirationSeconds: new(tokenSeconds), Path: protocol.TokenFile,
}})

var signalVolume = volume{name: protocol.SignalVolume, folder: protocol.SignalDir, readOnly: true, source: corev1.VolumeSource{
	DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		downwardFile(protocol.SignalFile, framework.AnnotationField(protocol.SignalAnnotation)),
		downwardFile(protocol.JobFile, idField),
		downwardFile(protocol.RoleFile, roleField),
		downwardFile(protocol.IndexFile, indexField),
		downwardFile(protocol.RankFile, rankField),
		downwardFile(protocol.PodFile, "metadata.name"),
	}},
}}

func downwardFile(name, field string) corev1.DownwardAPIVolumeFile {
	return corev1.DownwardAPIVolumeFile{Path: name, FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: field}}
}

// hasWork reports whether the first init container is needed.
func hasWork(setup protocol.Task) bool {
	waits := setup.Hold || setup.Wait > 0
	writesFiles := setup.Hosts || setup.EtcHosts || setup.Install
	return waits || writesFiles || len(setup.Inputs) > 0
}

func reachesStores(task protocol.Task) bool {
	saves := task.Output != nil || task.Checkpoint != nil || task.Record != nil
	return saves || len(task.Inputs) > 0
}
