// Package defaults reads jobwire.yaml, which holds the defaults of the flags of "jobwire run".
//
// The file may come with a stranger's repository, so it reaches nothing of the user's outside its folder.
package defaults

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/pflag"
	yaml "go.yaml.in/yaml/v3"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
)

// Name is the file's.
const Name = "jobwire.yaml"

// otherName is how some people spell it.
const otherName = "jobwire.yml"

const maxSize = 1 << 20

// yoursAlone are the flags that the file may not set.
var yoursAlone = []string{"include", "replace", "yes", "volume"}

// File is the settings of one.
type File struct {
	folder   string
	settings []setting
}

type setting struct {
	flag   string
	values []string
	line   int
}

// Read returns a file with no settings if a folder has none. flags are those that it may name.
func Read(folder string, flags *pflag.FlagSet) (*File, error) {
	f := &File{folder: folder}
	text, err := readEither(folder)
	if err == nil {
		err = f.parse(text, flags)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(folder, Name), err)
	}
	return f, nil
}

func readEither(folder string) ([]byte, error) {
	text, err := readWithin(folder, Name)
	other, otherErr := readWithin(folder, otherName)
	isAbsent := func(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }
	switch {
	case isAbsent(err) && isAbsent(otherErr):
		return nil, nil
	case isAbsent(err):
		return other, otherErr
	case !isAbsent(otherErr):
		return nil, errors.New("there is also a " + otherName + "; keep one of them")
	}
	return text, err
}

func readWithin(folder, name string) ([]byte, error) {
	if _, err := os.Lstat(filepath.Join(folder, name)); err != nil {
		return nil, err
	}
	file, err := os.OpenInRoot(folder, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(text) > maxSize {
		return nil, errors.New("it has more than 1 MiB")
	}
	return text, err
}

// OnlyDocument returns the one document of some YAML that is not empty, or nil.
func OnlyDocument(text []byte) (only *yaml.Node, _ error) {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return only, nil
		} else if err != nil {
			return nil, err
		}
		if content := document.Content[0]; !isNull(content) && only != nil {
			return nil, fmt.Errorf("line %d starts a second document; write one", content.Line)
		} else if !isNull(content) {
			only = content
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (f *File) parse(text []byte, flags *pflag.FlagSet) error {
	document, err := OnlyDocument(text)
	if err != nil || document == nil {
		return err
	}
	if document.Kind != yaml.MappingNode {
		return errors.New(`write a flag's name, a colon and a space in front of each value, as in "image: python:3.13"`)
	}
	var faults []error
	for pair := range slices.Chunk(document.Content, 2) {
		if err := f.add(pair[0], pair[1], flags); err != nil {
			faults = append(faults, fmt.Errorf("line %d, %q: %w", pair[0].Line, pair[0].Value, err))
		}
	}
	return errors.Join(faults...)
}

// plain makes storage-secret, storageSecret and STORAGE_SECRET one name.
func plain(name string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
}

func find(key string, flags *pflag.FlagSet) (found *pflag.Flag, _ error) {
	if slices.Contains(yoursAlone, plain(key)) {
		return nil, errors.New("a file may come from a stranger, so give this on the command line")
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(yoursAlone, flag.Name) && flag.Name != "help" {
			names = append(names, flag.Name)
			if plain(flag.Name) == plain(key) {
				found = flag
			}
		}
	})
	if found == nil {
		return nil, errors.New("jobwire run has no such flag; " + job.Suggest(key, names))
	}
	return found, nil
}

func (f *File) add(key, value *yaml.Node, flags *pflag.FlagSet) error {
	flag, err := find(key.Value, flags)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(f.settings, func(s setting) bool { return s.flag == flag.Name }); i >= 0 {
		return fmt.Errorf("line %d sets this too; keep one", f.settings[i].line)
	}
	values, err := valuesOf(value)
	if err != nil {
		return err
	}
	if _, isList := flag.Value.(pflag.SliceValue); !isList && (len(values) > 1 || value.Kind == yaml.MappingNode) {
		return errors.New("write one value")
	}
	for i := range values {
		if values[i], err = f.confine(flag.Name, values[i]); err != nil {
			return err
		}
		if isSwitch := flag.NoOptDefVal != ""; isSwitch {
			values[i] = asSwitch(values[i])
		}
	}
	f.settings = append(f.settings, setting{flag.Name, values, key.Line})
	return nil
}

// asSwitch takes YAML's older words for true and false too.
func asSwitch(value string) string {
	switch strings.ToLower(value) {
	case "yes", "on", "true":
		return "true"
	case "no", "off", "false":
		return "false"
	}
	return value
}

// valuesOf keeps each value as it was typed, so that 1.10 stays 1.10. A map gives KEY=VALUE.
func valuesOf(node *yaml.Node) (values []string, _ error) {
	node = cmp.Or(node.Alias, node)
	switch {
	case isNull(node):
		return nil, nil
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case node.Kind == yaml.MappingNode:
		return pairsOf(node)
	}
	for _, item := range node.Content {
		item = cmp.Or(item.Alias, item)
		if item.Kind == yaml.SequenceNode {
			return nil, errors.New("write a list of values, with no list in it")
		}
		more, err := valuesOf(item)
		if err != nil {
			return nil, err
		}
		values = append(values, more...)
	}
	return values, nil
}

func pairsOf(node *yaml.Node) (values []string, _ error) {
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0].Value, cmp.Or(pair[1].Alias, pair[1])
		switch {
		case value.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("give %s one value", key)
		case isNull(value):
			return nil, fmt.Errorf(`give %s a value, or "" for an empty one`, key)
		case key == "name" && slices.ContainsFunc(node.Content, func(other *yaml.Node) bool { return other.Value == "value" }):
			return nil, errors.New("write NAME: VALUE, and not a name and a value as in a pod")
		}
		values = append(values, key+"="+value.Value)
	}
	return values, nil
}

// confine refuses a value that reaches outside the folder. It returns a path as the user's shell would have it.
func (f *File) confine(flag, value string) (string, error) {
	switch {
	case flag == "env" && !strings.Contains(value, "="):
		return "", fmt.Errorf("a file may come from a stranger, so it cannot pass on a variable of yours; write %s=VALUE, or give -e %[1]s", value)
	case flag == "patch" || flag == "workdir":
		root, err := os.OpenRoot(f.folder)
		if err != nil {
			return "", err
		}
		defer root.Close()
		// The root would follow a link before it, and the path that is returned would not.
		value = filepath.Clean(value)
		if _, err := root.Stat(value); err != nil {
			return "", fmt.Errorf("name something within the file's own folder: %w", err)
		}
		return filepath.Join(f.folder, value), nil
	}
	return value, nil
}

// Apply gives the flags that the command line has not set the file's values. A list gets them in front of its own.
// It passes over flags that the command lacks, and returns what it has taken, with no variable's value.
func (f *File) Apply(flags *pflag.FlagSet) (taken []string, _ error) {
	for _, s := range f.settings {
		flag := flags.Lookup(s.flag)
		if flag == nil || len(s.values) == 0 {
			continue
		}
		var err error
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			err = list.Replace(slices.Concat(s.values, list.GetSlice()))
		} else if flag.Changed {
			continue
		} else {
			err = flag.Value.Set(s.values[0])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: line %d, %q: %q is no %s", filepath.Join(f.folder, Name), s.line, s.flag, s.values[0], wordFor(flag))
		}
		taken = append(taken, s.shown()...)
	}
	return taken, nil
}

func wordFor(flag *pflag.Flag) string {
	if flag.Value.Type() == "bool" {
		return "true or false"
	}
	return "whole number"
}

func (s setting) shown() (flags []string) {
	for _, value := range s.values {
		if name, _, _ := strings.Cut(value, "="); s.flag == "env" {
			flags = append(flags, "--env="+shellquote.Join(name)+"=…")
		} else {
			flags = append(flags, "--"+s.flag+"="+shellquote.Join(location.Redact(value)))
		}
	}
	return flags
}
