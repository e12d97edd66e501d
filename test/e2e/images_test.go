//go:build e2e

package e2e

import (
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// busybox is the start of a script for loadImage.
const busybox = `mkdir -p bin etc tmp usr/bin && chmod 1777 tmp && cp /bin/busybox bin && ln -s /bin/env usr/bin/env
for name in $(busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
`

// loadImage gives every node an image of the files that a script makes, and returns its name.
func (s *space) loadImage(user, script string) string {
	s.Helper()
	needs(s, debianImages)
	folder := s.TempDir()
	s.must(command(nil, "bash", "-ec", "mkdir $0/root; cd $0/root\n"+script+"\ntar -cf ../layer.tar .", folder))
	layer, err := tarball.LayerFromFile(filepath.Join(folder, "layer.tar"))
	s.Must(err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{User: user}})
	s.Must(err)
	image, err = mutate.AppendLayers(image, layer)
	s.Must(err)
	tag, err := name.NewTag("example.test/" + s.ID + ":local")
	s.Must(err)
	s.Must(tarball.WriteToFile(filepath.Join(folder, "image.tar"), tag, image))
	s.must(command(nil, "test/cluster/cluster", "load", filepath.Join(folder, "image.tar")))
	return tag.String()
}
