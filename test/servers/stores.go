package servers

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/fsouza/fake-gcs-server/fakestorage"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

// Bucket exists in every store that is started here.
const Bucket = "results"

// Store is a running store.
type Store struct {
	// Process is nil for a store that runs inside the test.
	*Process
	Scheme string
	// Env holds its credentials and its address, as the SDKs read them.
	Env map[string]string
}

// Environ returns Env as a process takes it.
func (s *Store) Environ() (env []string) {
	for name, value := range s.Env {
		env = append(env, name+"="+value)
	}
	return env
}

const user, password = "tester", "only-for-this-test"

// S3 starts MinIO.
func S3(tb testing.TB, host string) *Store {
	tb.Helper()
	address := FreeAddress(host)
	env := []string{"MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password, "MINIO_UPDATE=off", "MINIO_BROWSER=off"}
	process := start(tb, address, env, tool(tb, "s3", "minio"), "server", "--quiet", "--address", address, tb.TempDir())
	return withBucket(tb, process)
}

// SeaweedFS starts a second S3 server, on loopback.
func SeaweedFS(tb testing.TB) *Store {
	tb.Helper()
	const host = "127.0.0.1"
	args := []string{tool(tb, "seaweedfs", "weed"), "server", "-s3", "-ip=" + host, "-ip.bind=" + host, "-dir=" + tb.TempDir(),
		"-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0", "-s3.port.iceberg=0"}
	var address string
	for _, service := range []string{"master.port.grpc", "master.port", "volume.port.grpc", "volume.port", "filer.port.grpc", "filer.port", "s3.port.grpc", "s3.port"} {
		address = FreeAddress(host)
		port := strings.TrimPrefix(address, host+":")
		args = append(args, "-"+service+"="+port)
		// It also listens on sockets, whose folder cannot be chosen.
		tb.Cleanup(func() {
			for _, socket := range expect.Must(filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")) {
				os.Remove(socket)
			}
		})
	}
	return withBucket(tb, start(tb, address, []string{"AWS_ACCESS_KEY_ID=" + user, "AWS_SECRET_ACCESS_KEY=" + password}, args...))
}

// S3API returns a client for what jobwire itself never asks an S3 server.
func (p *Process) S3API() *s3.Client {
	address := p.Address
	return s3.New(s3.Options{
		BaseEndpoint: new("http://" + address), Region: cmp.Or(os.Getenv("MINIO_SITE_REGION"), "us-east-1"), UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(user, password, ""),
	})
}

func withBucket(tb testing.TB, process *Process) *Store {
	tb.Helper()
	api := process.S3API()
	address := process.Address
	// It listens before it is ready.
	for tries := 0; ; tries++ {
		if _, err := api.CreateBucket(tb.Context(), &s3.CreateBucketInput{Bucket: new(Bucket)}); err == nil {
			break
		} else if tries == 100 {
			tb.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
	return &Store{Process: process, Scheme: "s3", Env: map[string]string{
		"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password, "AWS_ENDPOINT_URL": "http://" + address, "AWS_EC2_METADATA_DISABLED": "true",
	}}
}

var azureKey = base64.StdEncoding.EncodeToString([]byte(password))

// Azure starts Azurite.
func Azure(tb testing.TB, host string) *Store {
	tb.Helper()
	account := user
	key := azureKey
	address := FreeAddress(host)
	_, port, _ := net.SplitHostPort(address)
	azurite := tool(tb, "azurite", "azurite-blob")
	process := start(tb, address, []string{"AZURITE_ACCOUNTS=" + account + ":" + key}, filepath.Join(filepath.Dir(azurite), "node"), azurite,
		"--blobHost", host, "--blobPort", port, "--location", tb.TempDir(), "--silent", "--disableTelemetry", "--skipApiVersionCheck")
	credential, err := azblob.NewSharedKeyCredential(account, key)
	if err != nil {
		tb.Fatal(err)
	}
	api, err := azblob.NewClientWithSharedKeyCredential("http://"+address+"/"+account, credential, nil)
	if err == nil {
		_, err = api.CreateContainer(tb.Context(), Bucket, nil)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return &Store{Process: process, Scheme: "azblob", Env: map[string]string{
		"AZURE_STORAGE_CONNECTION_STRING": fmt.Sprintf("AccountName=%s;AccountKey=%s;BlobEndpoint=http://%s/%[1]s", account, key, address),
		"AZURE_TOKEN_CREDENTIALS":         "EnvironmentCredential",
	}}
}

// GCS starts fake-gcs-server.
func GCS(tb testing.TB, host string) *Store {
	tb.Helper()
	address := FreeAddress(host)
	_, digits, _ := net.SplitHostPort(address)
	port, _ := strconv.ParseUint(digits, 10, 16)
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: host, Port: uint16(port), PublicHost: address})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.Stop)
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: Bucket})
	return &Store{Scheme: "gs", Env: map[string]string{"STORAGE_EMULATOR_HOST": address}}
}

// Open gives the test's process the store's credentials, and opens its bucket.
func (s *Store) Open(t testing.TB) store.Store {
	t.Helper()
	for name, value := range s.Env {
		t.Setenv(name, value)
	}
	opened, err := drivers.Open(t.Context(), location.Location{Scheme: s.Scheme, Bucket: Bucket})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { opened.Close() })
	return opened
}

// EachStore runs a subtest, named for its scheme, on a new store of each kind.
func EachStore(t *testing.T, test func(*testing.T, store.Store)) {
	for scheme, start := range map[string]func(testing.TB, string) *Store{location.S3: S3, location.GCS: GCS, location.Azure: Azure} {
		t.Run(scheme, func(t *testing.T) { test(t, start(t, "127.0.0.1").Open(t)) })
	}
	t.Run(location.Volume, func(t *testing.T) {
		opened, err := volume.OpenFolder(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		test(t, opened)
	})
}
