package cli

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestAPodsAuthorCannotLeadADownloadOutOfItsFolder(t *testing.T) {
	outer := t.TempDir()
	d := &downloader{folder: filepath.Join(outer, "outputs")}
	if err := errors.Join(os.Mkdir(d.folder, 0o755), os.Symlink("..", filepath.Join(d.folder, "link"))); err != nil {
		t.Fatal(err)
	}
	for _, subfolder := range []string{"worker-0/../../escaped", "link/escaped"} {
		if _, err := d.openFolder(subfolder); err == nil || len(expect.Must(os.ReadDir(outer))) != 1 {
			t.Errorf("%s: %v", subfolder, err)
		}
	}
}
