package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

// folderPlace returns a place, and the folder that has its objects.
func folderPlace(t *testing.T) (Place, string) {
	folder := t.TempDir()
	return Place{Retrying: store.WithRetry(expect.Must(volume.OpenFolder(folder)), 0)}, filepath.Join(folder, protocol.CheckpointFolder)
}

func withFolders(count int) *Generation {
	g := &Generation{Number: 1, Job: "<j>"}
	for i := range count {
		g.Entries = append(g.Entries, Entry{Path: fmt.Sprintf("%06d\xff", i), Kind: Folder})
	}
	return g
}

func TestAManifestIsReadBackAsItWasWrittenAtAnySize(t *testing.T) {
	for _, count := range []int{0, 1, entriesAtOnce, entriesAtOnce + 1, 5 * entriesAtOnce} {
		place, _ := folderPlace(t)
		g := withFolders(count)
		expect.Error(t, place.Commit(t.Context(), g), "")
		expect.Equal(t, expect.Must(place.Generation(t.Context(), 1)), g)

		// Release 4af02a2 reads it all at once.
		text := newManifestText(g)
		var whole struct {
			SHA256     string
			Generation json.RawMessage
		}
		expect.Error(t, json.Unmarshal(expect.Must(io.ReadAll(iotest.HalfReader(io.NewSectionReader(text, 0, text.size())))), &whole), "")
		expect.Equal(t, checksum(whole.Generation), whole.SHA256)
	}
}

func TestAnyChangeToAManifestsGenerationIsDamage(t *testing.T) {
	text := newManifestText(withFolders(2))
	whole := expect.Must(io.ReadAll(io.NewSectionReader(text, 0, text.size())))
	for i := bytes.Index(whole, []byte("sha256")); i < len(whole)-1; i++ {
		changed := bytes.Clone(whole)
		changed[i] ^= 1
		for _, data := range [][]byte{changed, whole[:i]} {
			if _, err := (&manifestReader{begin: func(string) {}, visit: func(Entry) {}}).read(bytes.NewReader(data)); !errors.Is(err, ErrDamaged) {
				t.Fatalf("%s: %v", data, err)
			}
		}
	}
}

func TestAGenerationThatWouldNotFitIsRefusedWithTheFix(t *testing.T) {
	place, _ := folderPlace(t)
	expect.Error(t, place.Commit(t.Context(), withFolders(3000)), "")
	place.Memory = 33 << 20
	_, err := place.Generation(t.Context(), 1)
	expect.Error(t, err, "3000 or more files and folders, with 0 B, are too many for the sidecar's 33.0 MiB of memory; set jobwire.io/agent-resources to memory=384Mi")
}

func upload(t *testing.T, place Place, known *Known, contents [][]byte) []Entry {
	entries := make([]Entry, len(contents))
	for i, content := range contents {
		entries[i] = Entry{Path: fmt.Sprint("f", i), Kind: File, Mode: 0o644, Size: int64(len(content))}
	}
	expect.Error(t, place.Upload(t.Context(), Upload{Number: 1, Entries: entries, Known: known, Read: func(entry int, buffer []byte, offset int64) error {
		copy(buffer, contents[entry][offset:])
		return nil
	}}), "")
	return entries
}

func TestFilesOfAnySizeComeBackAndEqualPiecesAreShared(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var contents [][]byte
	for _, size := range []int{0, 1, chunkSize, 3*chunkSize + 1, protocol.PieceSize - 1, protocol.PieceSize, 2*protocol.PieceSize + 5} {
		contents = append(contents, expect.Must(io.ReadAll(io.LimitReader(random, int64(size)))))
	}
	place, folder := folderPlace(t)
	known := &Known{}
	upload(t, place, known, contents)
	objects := len(expect.Must(os.ReadDir(folder + "/data")))
	contents = append(contents, contents...)
	entries := upload(t, place, known, contents)
	expect.Equal(t, len(expect.Must(os.ReadDir(folder+"/data"))), objects)

	to := expect.Must(os.OpenRoot(t.TempDir()))
	expect.Error(t, place.Download(t.Context(), to, entries), "")
	for i, e := range entries {
		expect.Equal(t, checksum(expect.Must(to.ReadFile(e.Path))), checksum(contents[i]))
	}
}

func TestAnObjectThatIsNotAsItWasWrittenIsDamage(t *testing.T) {
	for want, content := range map[string]string{"does not match its checksum": "onetwO", "not match its checksum": "onetw", "is too long": strings.Repeat("x", protocol.MaxPieceSize+1)} {
		place, folder := folderPlace(t)
		entries := upload(t, place, &Known{}, [][]byte{[]byte("one"), []byte("two")})
		expect.Error(t, os.WriteFile(folder+"/data/"+entries[0].Pieces[0].Object, []byte(content), 0o644), "")
		if err := place.Download(t.Context(), expect.Must(os.OpenRoot(t.TempDir())), entries); !errors.Is(err, ErrDamaged) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestAPieceThatChangesAfterItsChecksumIsNeverStoredUnderThat(t *testing.T) {
	for changes, want := range map[int]string{1: "", 100: `"log" keeps changing while it is being uploaded`} {
		place, _ := folderPlace(t)
		entries := []Entry{{Path: "log", Kind: File, Mode: 0o644, Size: 1}}
		reads := 0
		err := place.Upload(t.Context(), Upload{Number: 1, Entries: entries, Known: &Known{}, Read: func(_ int, buffer []byte, _ int64) error {
			buffer[0] = byte(min(reads, changes))
			reads++
			return nil
		}})
		expect.Error(t, err, want)
		if err == nil {
			expect.Error(t, place.Download(t.Context(), expect.Must(os.OpenRoot(t.TempDir())), entries), "")
		}
	}
}

func TestAReplacedPodNeverTakesTheClaimBack(t *testing.T) {
	p := Place{Retrying: store.WithRetry(expect.Must(volume.OpenFolder(t.TempDir())), 0), Path: "p"}
	then := time.Now()
	expect.Must(p.Claim(t.Context(), Claim{Holder: "new", Run: "r", Turn: 1, Renewed: then}, nil))
	_, err := p.ClaimUnlessReplaced(t.Context(), Claim{Holder: "old", Run: "r", Turn: 0, Renewed: then.Add(time.Hour)}, nil)
	expect.Equal(t, IsTaken(err), true)
	_, err = p.ClaimUnlessReplaced(t.Context(), Claim{Holder: "next run", Run: "s", Renewed: then.Add(time.Hour)}, nil)
	expect.Error(t, err, "")
}
