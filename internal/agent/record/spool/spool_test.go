package spool

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/test/expect"
)

var now = time.Unix(1e9, 0)

// texts returns the content of each of the main container's segments, behind its attempt and its offset.
func texts(f Folder) (all []string) {
	for _, s := range f.Segments("main") {
		text := fmt.Sprint(s.Attempt, "@", s.Offset, " ")
		for _, lines := range expect.Must(f.Frames(s)) {
			text += string(lines)
		}
		all = append(all, text)
	}
	return all
}

func TestLinesOfTwoStreamsDoNotMixAndEachAttemptHasItsOwnLog(t *testing.T) {
	folder := Folder(t.TempDir())
	w := NewWriter(folder, "main", 1<<20)
	w.Begin(0, now)
	stdout, stderr := w.Stream(), w.Stream()
	stdout(now, []byte("ha"))
	stderr(now, []byte("error\n"))
	stdout(now, []byte("lf\nopen"))
	w.Begin(1, now)
	w.Stream()(now, []byte("next\n"))
	expect.Equal(t, texts(folder), []string{"0@0 error\nhalf\nopen", "0@15 ", "1@0 next\n"})
}

func TestAFloodKeepsTheStartAndTheEndWithinTheLimit(t *testing.T) {
	const limit = 8 * segmentSize
	folder := Folder(t.TempDir())
	w := NewWriter(folder, "main", limit)
	w.Begin(0, now)
	write := w.Stream()
	for line := range 10_000 {
		write(now, fmt.Appendf(nil, "%-999d\n", line))
	}
	w.Close()
	kept := strings.Join(texts(folder), "")
	expect.Equal(t, len(kept) <= limit, true)
	expect.Equal(t, []bool{strings.HasPrefix(kept, "0@0 0 "), strings.Contains(kept, "\n5000 "), strings.Contains(kept, "\n9999 ")}, []bool{true, false, true})
}

func TestNeitherALinkNorAPipeIsRead(t *testing.T) {
	folder := Folder(t.TempDir())
	expect.Error(t, folder.StoreLives("real", []record.Life{{Container: "real"}}), "")
	expect.Error(t, os.Symlink(livesFile("real"), folder.path(livesFile("link"))), "")
	expect.Error(t, syscall.Mkfifo(folder.path(livesFile("pipe")), 0o644), "")
	expect.Equal(t, []int{len(folder.Lives("real")), len(folder.Lives("link")), len(folder.Lives("pipe"))}, []int{1, 0, 0})
}

func TestOnlyTheLastLivesAreKept(t *testing.T) {
	folder := Folder(t.TempDir())
	lives := make([]record.Life, maxLives+1)
	lives[maxLives].Message = "last"
	expect.Error(t, folder.StoreLives("main", lives), "")
	expect.Equal(t, folder.Lives("main"), lives[1:])
}

func TestOfAProgressBarOnlyTheLastFrameOfEachLineIsKept(t *testing.T) {
	folder := Folder(t.TempDir())
	w := NewWriter(folder, "main", 1<<20)
	w.Begin(0, now)
	write := w.Stream()
	for _, output := range []string{"\r1%", "\r2%\r", "3%\r", "\n\r4%\r5", "%\nDOS\r\n", "\r6%", "\r7%"} {
		write(now, []byte(output))
	}
	w.Close()
	expect.Equal(t, texts(folder)[0], "0@0 3%\r\n5%\nDOS\r\n7%")
}
