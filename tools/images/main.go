// Command images builds jobwire's images from bin/linux-ARCH, without Docker.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"io"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/version"
)

var (
	tag      = flag.String("version", version.Number, "the images' tag")
	out      = flag.String("out", "", "the folder for archives: this machine's architecture at the top, and others in subfolders")
	registry = flag.String("push", "", "the registry and path to push to")
)

// companions are the programs that an image has beside its own.
var companions = map[string][]string{"jobwire-agent": {"jobwire-wrapper"}}

func main() {
	flag.Parse()
	for _, repository := range []string{version.ManagerRepository, version.AgentRepository} {
		if err := publish(repository, flag.Args()); err != nil {
			log.Fatal(err)
		}
	}
}

func publish(repository string, arches []string) error {
	program := "jobwire-" + path.Base(repository)
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arch := range arches {
		image, err := build(program, arch)
		if err != nil {
			return err
		}
		if *out != "" {
			if err := save(image, repository, program, arch); err != nil {
				return err
			}
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	if *registry == "" {
		return nil
	}
	tag, err := name.NewTag(*registry + "/" + path.Base(repository) + ":" + *tag)
	if err != nil {
		return err
	}
	log.Println("pushing", tag)
	return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// build returns an image with static programs in it, and nothing else.
func build(program, arch string) (v1.Image, error) {
	programs := fstest.MapFS{}
	for _, name := range append([]string{program}, companions[program]...) {
		binary, err := os.ReadFile(filepath.Join("bin", "linux-"+arch, name))
		if err != nil {
			return nil, err
		}
		programs[name] = &fstest.MapFile{Data: binary, Mode: 0o755}
	}
	if "/"+program == protocol.ImageAgent {
		for _, link := range protocol.WrapperLinks {
			programs[strings.TrimPrefix(link, protocol.BinDir+"/")] = &fstest.MapFile{Data: []byte(protocol.BinDir + protocol.ImageWrapper), Mode: fs.ModeSymlink | 0o777}
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.AddFS(programs), w.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/" + program}, Labels: map[string]string{
			"org.opencontainers.image.version": *tag, "org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// save keeps other architectures apart, since loading them under the same name would replace this one's.
func save(image v1.Image, repository, program, arch string) error {
	folder := *out
	if arch != runtime.GOARCH {
		folder = filepath.Join(folder, arch)
	}
	tag, err := name.NewTag(repository + ":" + *tag)
	if err := errors.Join(err, os.MkdirAll(folder, 0o755)); err != nil {
		return err
	}
	return tarball.WriteToFile(filepath.Join(folder, program+".tar"), tag, image)
}
