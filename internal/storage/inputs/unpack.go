package inputs

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"jobwire.io/jobwire/internal/location"
)

type limits struct {
	bytes uint64
	files int
}

// defaultLimits are several times ImageNet, unpacked.
var defaultLimits = limits{bytes: 1 << 40, files: 5_000_000}

// maxLinkTarget is Linux's limit on a path.
const maxLinkTarget = 4096

// entry is a member of an archive of either kind.
type entry struct {
	name     string
	mode     fs.FileMode
	size     uint64
	modified time.Time
	// target is a link's, which is a hard one unless mode says otherwise.
	target string
}

// unpacker writes through os.Root, so neither a name nor a link can lead it out of the folder.
type unpacker struct {
	to           *os.Root
	limits, used limits
	wanted       func(name string, folder bool) bool
	// keepsModes is for files that the program owns.
	keepsModes bool
	// chosen says that some entry was unpacked, and skipped that some entry was left out.
	chosen, skipped bool
}

// compressions are known by their first bytes.
var compressions = []struct {
	magic string
	open  func(io.Reader) (io.Reader, error)
}{
	{"^1f8b", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{"^425a683.314159", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{"^fd377a585a00", func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }},
	// pzstd begins with a frame to be skipped. With one thread, the reader needs no closing.
	{"^(28b52ffd|5.2a4d18)", func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) }},
}

// unpack extracts a zip or tar archive, compressed or not.
func unpack(file *os.File, to *os.Root, limits limits, in location.Input) error {
	u := &unpacker{to: to, limits: limits, wanted: in.Wants, keepsModes: in.Writable}
	if err := u.archive(file); err != nil || u.chosen || !u.skipped {
		return err
	}
	return errNoneWanted
}

func (u *unpacker) archive(file *os.File) error {
	buffered := bufio.NewReaderSize(file, 1<<16)
	magic, _ := buffered.Peek(8) // a shorter file fails as a tar
	if len(magic) == 0 {
		return errors.New("the archive is an empty file")
	} else if bytes.HasPrefix(magic, []byte("PK\x03\x04")) || bytes.HasPrefix(magic, []byte("PK\x05\x06")) {
		return u.zip(file)
	}
	for _, c := range compressions {
		if !regexp.MustCompile(c.magic).MatchString(hex.EncodeToString(magic)) {
			continue
		}
		expanded, err := c.open(buffered)
		if err == nil {
			err = u.tar(expanded)
		}
		// The compression's own checksum comes after the tar's end and its padding.
		if err == nil {
			_, err = io.Copy(io.Discard, io.LimitReader(expanded, 1<<20))
		}
		return err
	}
	return u.tar(buffered)
}

func (u *unpacker) tar(r io.Reader) error {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("this is no whole zip, tar, tar.gz, tar.bz2, tar.xz or tar.zst archive: %w", err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		e := entry{name: header.Name, mode: header.FileInfo().Mode(), size: uint64(header.Size), modified: header.ModTime, target: header.Linkname}
		if err := u.add(e, archive); err != nil {
			return err
		}
	}
}

func (u *unpacker) zip(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(file, info.Size())
	if err != nil {
		return err
	}
	// A zip file lists its sizes first, so one that is too large costs no writes.
	dry := unpacker{limits: u.limits}
	for _, member := range archive.File {
		if err := dry.count(member.UncompressedSize64); err != nil {
			return err
		}
	}
	for _, member := range archive.File {
		if err := u.addZipped(member); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) addZipped(member *zip.File) error {
	content, err := member.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", member.Name, err)
	}
	defer content.Close()
	// PowerShell writes backslashes.
	e := entry{name: strings.ReplaceAll(member.Name, `\`, "/"), mode: member.Mode(), size: member.UncompressedSize64, modified: member.Modified}
	if strings.HasSuffix(e.name, "/") {
		e.mode |= fs.ModeDir
	}
	if e.mode&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, maxLinkTarget))
		if err != nil {
			return fmt.Errorf("%s: %w", member.Name, err)
		}
		e.target = string(target)
	}
	return u.add(e, content)
}

func (u *unpacker) count(size uint64) error {
	u.used.files++
	if u.used.files > u.limits.files || size > u.limits.bytes-u.used.bytes {
		return fmt.Errorf("the archive unpacks to more than %d bytes or %d files", u.limits.bytes, u.limits.files)
	}
	u.used.bytes += size
	return nil
}

func (u *unpacker) add(e entry, content io.Reader) error {
	if err := u.count(e.size); err != nil {
		return err
	}
	name := path.Clean(e.name)
	if !filepath.IsLocal(name) || name == archiveName {
		return fmt.Errorf("the archive's entry %q leads out of its folder", e.name)
	}
	if !u.wanted(name, e.mode.IsDir()) {
		u.skipped = true
		return nil
	}
	u.chosen = u.chosen || !e.mode.IsDir()
	if err := u.write(name, e, content); err != nil {
		return fmt.Errorf("the archive's entry %q: %w", e.name, err)
	}
	return nil
}

// write lets everyone read, since the program's user may be known only to its image.
func (u *unpacker) write(name string, e entry, content io.Reader) error {
	if e.mode.IsDir() {
		return u.to.MkdirAll(name, 0o755)
	}
	if err := u.to.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	// A later entry replaces an earlier one, and must not write through it.
	if err := u.to.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch {
	case e.mode&fs.ModeSymlink != 0:
		return u.to.Symlink(e.target, name)
	case e.target != "":
		return u.to.Link(e.target, name)
	case !e.mode.IsRegular():
		return errors.New("devices and pipes cannot be unpacked")
	}
	mode := e.mode.Perm() | 0o444
	if mode&0o100 != 0 {
		mode |= 0o111
	}
	file, err := u.to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if u.keepsModes {
		err = errors.Join(err, file.Chmod(e.mode.Perm()))
	}
	return errors.Join(err, file.Close(), u.to.Chtimes(name, e.modified, e.modified))
}
