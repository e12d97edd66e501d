package certmanager

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/controller"
	"github.com/cert-manager/cert-manager/pkg/controller/cainjector"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func (c *cluster) installCRDs() {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	c.Must(err)
	_, err = envtest.InstallCRDs(c.plane.Config, envtest.CRDInstallOptions{
		Paths: []string{filepath.Join(strings.TrimSpace(string(module)), "deploy/crds")}, MaxTime: time.Minute,
	})
	c.Must(err)
	c.Must(cmapi.AddToScheme(scheme.Scheme))
}

// runCertManager runs the controllers that are imported above, and cainjector, until the test ends.
func (c *cluster) runCertManager() {
	ctx, kubeconfig := c.Context(), filepath.Join(c.TempDir(), "kubeconfig")
	c.Must(os.WriteFile(kubeconfig, c.plane.KubeConfig, 0o600))
	var running sync.WaitGroup
	c.Cleanup(running.Wait)
	run := func(work func() error) {
		running.Go(func() {
			if err := work(); err != nil {
				c.Error(err)
			}
		})
	}

	factory, err := controller.NewContextFactory(ctx, controller.ContextOptions{Kubeconfig: kubeconfig, CertificateOptions: controller.CertificateOptions{
		CertificateRequestMinimumBackoffDuration: time.Second, CertificateRequestMaximumBackoffDuration: time.Second,
	}})
	c.Must(err)
	for _, construct := range controller.Known() {
		one, err := construct(factory)
		c.Must(err)
		run(func() error { return one.Run(1, ctx) })
	}
	shared, err := factory.Build()
	c.Must(err)
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())

	// The user agent names the field manager, and cainjector would take the test's fields for its own.
	identity := rest.CopyConfig(c.plane.Config)
	identity.UserAgent = "cainjector"
	injector, err := manager.New(identity, manager.Options{
		Metrics: metrics.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		// As in cainjector's own main. A cached Secret could be older than the event that announces it.
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
	})
	c.Must(err)
	c.Must(cainjector.RegisterAllInjectors(ctx, injector, cainjector.SetupOptions{
		EnableCertificatesDataSource: true, EnabledReconcilersFor: map[string]bool{cainjector.MutatingWebhookConfigurationName: true},
	}))
	run(func() error { return injector.Start(ctx) })
}
