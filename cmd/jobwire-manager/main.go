// Command jobwire-manager serves jobwire's webhooks and runs its controller.
package main

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"jobwire.io/jobwire/internal/manager"
	"jobwire.io/jobwire/internal/manager/controller"
	"jobwire.io/jobwire/internal/version"
)

func main() {
	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	if err := command().ExecuteContext(logr.NewContext(signals.SetupSignalHandler(), logger)); err != nil {
		fmt.Fprintln(os.Stderr, "jobwire-manager:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var o manager.Options
	var cpu, memory, limit resource.QuantityValue
	cmd := &cobra.Command{
		Use: "jobwire-manager", Short: "Serve jobwire's webhooks and run its controller",
		Version: version.Number, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.Pods.SidecarCPU = cpu.Quantity
			o.Pods.SidecarMemory = memory.Quantity
			// Left alone, Go lets the heap grow to twice what is in use. The rest is for the program's own pages.
			if !limit.IsZero() && os.Getenv("GOMEMLIMIT") == "" {
				debug.SetMemoryLimit(limit.Value() / 8 * 7)
			}
			o.Pods.ManagerService = "jobwire." + o.Certificates.Namespace + ".svc"
			return manager.Run(cmd.Context(), config.GetConfigOrDie(), o)
		},
	}
	cmd.PersistentFlags().StringSliceVar(&o.Namespaces, "namespaces", nil, "the namespaces to serve (default all)")
	f := cmd.Flags()
	f.StringVar(&o.Certificates.Namespace, "namespace", "jobwire-system", "jobwire's own namespace")
	f.StringVar(&o.Pods.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS domain")
	f.StringVar(&o.Pods.AgentImage, "agent-image", version.AgentImage(), "the image of added containers")
	f.StringVar((*string)(&o.Pods.AgentPullPolicy), "agent-pull-policy", "IfNotPresent", "its pull policy")
	f.StringSliceVar(&o.Pods.AgentPullSecrets, "agent-pull-secrets", nil, "its pull secrets, which must exist in each pod's namespace")
	f.BoolVar(&o.Pods.AgentImageVolume, "agent-image-volume", false, "mount it as a volume, in place of an init container that copies from it")
	f.Var(&cpu, "sidecar-cpu", "the CPU of an added sidecar (default 250m)")
	f.Var(&memory, "sidecar-memory", "the memory of an added sidecar (default 128Mi)")
	f.Var(&limit, "memory-limit", "the manager's own, which it collects garbage to stay within (default none)")
	f.BoolVar(&o.Pods.NoNetworkPolicy, "no-network-policy", false, `make "none" the default of jobwire.io/network-policy`)
	f.BoolVar(&o.Pods.NoSecrets, "no-secrets", false, "do not read or write Secrets outside jobwire's namespace")
	f.BoolVar(&o.RemoveLostPods, "remove-lost-pods", false, "fail and delete pods with jobwire.io/max-restarts whose node is lost")
	f.BoolVar(&o.SkipBackoff, "skip-backoff", false, "remove its Job's finalizer from a disrupted pod with jobwire.io/max-restarts, so that no back-off delays its replacement")
	f.BoolVar(&o.MoveMembers, "move-members", false, "move pods with jobwire.io/move-after from nodes that are bad, or are marked for removal")
	f.StringSliceVar(&o.Marks.Taints, "removal-taints", nil, "the keys of the taints that are such marks")
	f.StringSliceVar(&o.Marks.Autoscaled, "autoscaled-labels", nil, "the keys of the labels of nodes of which an autoscaler can add more")
	f.StringSliceVar(&o.Marks.Conditions, "removal-conditions", nil, "the types of the conditions that are such marks")
	f.BoolVar(&o.Certificates.External, "external-certificate", false, "leave the Secret jobwire-tls to cert-manager or another issuer")
	f.StringSliceVar(&o.Certificates.Hosts, "certificate-hosts", nil, "further names or addresses in the certificate")
	f.DurationVar(&o.Certificates.Lifetime, "certificate-lifetime", 0, "the life of a self-managed certificate (default 2160h)")
	f.DurationVar(&o.Certificates.CALifetime, "ca-lifetime", 0, "the life of a self-managed CA (default 43800h)")
	f.StringVar(&o.Host, "host", "", "the address of the TLS server (default all)")
	f.IntVar(&o.Port, "port", 9443, "its port")
	f.StringVar(&o.MetricsAddress, "metrics-address", ":8080", `where to serve /metrics, or "0"`)
	f.StringVar(&o.HealthAddress, "health-address", ":8081", "where to serve /healthz and /readyz")
	f.StringVar(&o.ProfilingAddress, "profiling-address", "", "where to serve /debug/pprof (default nowhere)")
	f.DurationVar(&o.Drain, "drain", 5*time.Second, "how long to go on serving after SIGTERM")
	f.DurationVar(&o.Lease, "lease", 15*time.Second, "how long a dead leader's lease lasts")

	cmd.AddCommand(&cobra.Command{
		Use: "uninstall", Short: "Fail the pods that are still held, once jobwire has been removed", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := client.New(config.GetConfigOrDie(), client.Options{})
			if err != nil {
				return err
			}
			return controller.FailHeldPods(cmd.Context(), c, o.Namespaces)
		},
	})
	return cmd
}
