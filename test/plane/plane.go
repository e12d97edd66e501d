// Package plane runs a real API server and etcd, with the chart applied and the manager as its own process
// under its own rights. There is no kubelet and no scheduler, and Kubernetes' own controllers run only if a test starts them.
package plane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// Home is jobwire's namespace.
const Home = "jobwire-system"

// Plane is a running control plane.
type Plane struct {
	*envtest.Environment
	API client.Client
	// AsManager has the manager's own credentials.
	AsManager *rest.Config
	// Address is where the API server calls the webhooks.
	Address string

	folder string
	// extra has the processes that envtest does not know of.
	extra []*exec.Cmd
}

// Start starts a release of Kubernetes, and applies the chart with some values set.
func Start(release string, values ...string) (*Plane, error) {
	if err := servers.Guard(); err != nil {
		return nil, err
	}
	tools, err := servers.Tool("kubernetes-" + release)
	if err != nil {
		return nil, err
	}
	etcd, err := servers.Tool("etcd")
	if err != nil {
		return nil, err
	}
	p := &Plane{Environment: &envtest.Environment{UseExistingCluster: new(false)}, Address: servers.FreeAddress("127.0.0.1")}
	p.ControlPlane.Etcd = &envtest.Etcd{Path: filepath.Join(etcd, "bin/etcd"), StartTimeout: kube.Patience}
	// 100,000 pods and their releases come close to the default of 2 GiB.
	p.ControlPlane.Etcd.Configure().Set("quota-backend-bytes", fmt.Sprint(8<<30))
	p.ControlPlaneStartTimeout = kube.Patience
	p.ControlPlaneStopTimeout = kube.Patience
	server := p.ControlPlane.GetAPIServer()
	server.Path = filepath.Join(tools, "bin/kube-apiserver")
	server.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").Set("shutdown-watch-termination-grace-period", "1s").
		Set("service-cluster-ip-range", "10.0.0.0/16").Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").Disable("disable-admission-plugins")
	if _, err := p.Start(); err != nil {
		return nil, err
	}
	if err := p.install(values); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

func tool(args ...string) ([]byte, error) {
	cmd := exec.Command(filepath.Join(servers.Root(), "test/cluster/tool"), args...)
	cmd.Stderr = os.Stderr
	return cmd.Output()
}

func (p *Plane) install(values []string) (err error) {
	p.Config.QPS = -1
	p.API, err = client.New(p.Config, client.Options{})
	if err != nil {
		return err
	}
	p.folder, err = os.MkdirTemp("", "jobwire-plane")
	if err != nil {
		return err
	}
	user, err := p.AddUser(envtest.User{Name: "system:serviceaccount:" + Home + ":jobwire", Groups: []string{"system:serviceaccounts"}}, p.Config)
	if err != nil {
		return err
	}
	p.AsManager = user.Config()
	kubeconfig, err := user.KubeConfig()
	if err := errors.Join(err, os.WriteFile(filepath.Join(p.folder, "kubeconfig"), kubeconfig, 0o600), p.API.Create(context.Background(), &corev1.Namespace{ObjectMeta: kube.Named(Home)})); err != nil {
		return err
	}
	return p.ApplyChart(values...)
}

// ApplyChart applies the chart, with a Service that leads to Address.
func (p *Plane) ApplyChart(values ...string) error {
	args := []string{"run", "helm", "template", "jobwire", filepath.Join(servers.Root(), "config/chart"), "-n", Home, "--no-hooks"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	manifests, err := tool(args...)
	if err != nil {
		return fmt.Errorf("helm template: %w", err)
	}
	host, port, _ := net.SplitHostPort(p.Address)
	service := "service: {namespace: " + Home + ", name: jobwire"
	manifests = bytes.ReplaceAll(manifests, []byte(service), []byte(service+", port: "+port))
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), 4096); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(object.Object) == 0 {
			continue
		}
		if object.GetKind() == "Service" {
			_ = unstructured.SetNestedStringMap(object.Object, map[string]string{"type": "ExternalName", "externalName": host}, "spec")
		}
		if err := p.API.Apply(context.Background(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("test"), client.ForceOwnership); err != nil {
			return err
		}
	}
}

// CrashAPIServer kills the API server and starts it again, once. envtest's own restart would change its keys.
func (p *Plane) CrashAPIServer() error {
	found, err := exec.Command("pgrep", "-f", "cert-dir="+p.ControlPlane.APIServer.CertDir).Output()
	if err != nil {
		return err
	}
	pid := strings.TrimSpace(string(found))
	line, err := os.ReadFile("/proc/" + pid + "/cmdline")
	if err := errors.Join(err, exec.Command("sh", "-c", "kill -9 $0; while [ -e /proc/$0 ]; do sleep 0.1; done", pid).Run()); err != nil {
		return err
	}
	args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	return p.startExtra(args[0], args[1:]...)
}

// StartControllers starts those of Kubernetes' controllers that make pods, collect garbage, and keep quotas, roles and policies.
func (p *Plane) StartControllers() error {
	if err := os.WriteFile(p.AdminConfig(), p.KubeConfig, 0o600); err != nil {
		return err
	}
	return p.startExtra(filepath.Join(filepath.Dir(p.ControlPlane.APIServer.Path), "kube-controller-manager"),
		"--kubeconfig="+p.AdminConfig(), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200",
		"--controllers=job,garbagecollector,resourcequota,clusterrole-aggregation,validatingadmissionpolicy-status-controller")
}

// AdminConfig returns the path of a kubeconfig with all rights, which StartControllers writes.
func (p *Plane) AdminConfig() string { return filepath.Join(p.folder, "admin") }

func (p *Plane) startExtra(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	if err := cmd.Start(); err != nil {
		return err
	}
	p.extra = append(p.extra, cmd)
	return nil
}

// Stop ends the control plane.
func (p *Plane) Stop() error {
	for _, cmd := range p.extra {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return errors.Join(p.Environment.Stop(), os.RemoveAll(p.folder))
}
