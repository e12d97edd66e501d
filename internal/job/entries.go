package job

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// MaxRoles is several times what any framework has.
const MaxRoles = 64

var (
	labelValue = regexp.MustCompile(`^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$`)
	// A URL may hold commas, so only one that is followed by NAME=SCHEME:// separates inputs.
	nextInput = regexp.MustCompile(`,(\s*[\w.-]+\s*=\s*\w+://|\s)`)
)

func isRole(name string) bool { return name != "" && labelValue.MatchString(name) }

func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is no object's name; write lower-case letters, digits, dots and dashes, with commas between entries", name)
	}
	return nil
}

func parseRole(s *Settings, entry string) error {
	name, number, sized := cut(strings.ToLower(entry), "=")
	size, err := strconv.Atoi(number)
	isSize := err == nil && size >= 1 && size <= MaxMembers
	if !isRole(name) || (sized && !isSize) {
		return fmt.Errorf("write %q as ROLE or ROLE=SIZE, with a size from 1 to %d", entry, MaxMembers)
	}
	if len(s.Roles) == MaxRoles {
		return fmt.Errorf("remove %q; a job has at most %d roles", name, MaxRoles)
	}
	for _, other := range s.Roles {
		if other.Name == name {
			return fmt.Errorf("list the role %q once", name)
		}
		if Variable(other.Name) == Variable(name) {
			return VariableClash(other.Name, name)
		}
	}
	s.Roles = append(s.Roles, protocol.RoleSize{Name: name, Size: size})
	return nil
}

func parseUntil(s *Settings, entry string) error {
	if !isRole(entry) {
		return fmt.Errorf("%q is no role's name; write roles with commas between them", entry)
	}
	return addOnce(&s.Until, strings.ToLower(entry))
}

func mountsUnder(folder string) func(string, []Mount) (Mount, error) {
	return func(entry string, earlier []Mount) (Mount, error) {
		name, at, placed := cut(entry, ":")
		if !placed {
			at = folder + "/" + name
		}
		m := Mount{Name: name, Path: path.Clean(at)}
		if !path.IsAbs(at) || m.Path == "/" || strings.Contains(at, ":") {
			return m, fmt.Errorf("write %q as NAME or NAME:/absolute/folder", entry)
		}
		if slices.ContainsFunc(earlier, func(other Mount) bool { return other.Path == m.Path && other.Name != name }) {
			return m, fmt.Errorf("two entries use the folder %s; give each its own", m.Path)
		}
		return m, checkName(name)
	}
}

func parseSecretVariable(entry string, earlier []SecretVariable) (SecretVariable, error) {
	name, source, _ := cut(entry, "=")
	secret, key, _ := cut(source, "/")
	v := SecretVariable{Name: name, Secret: secret, Key: key}
	if len(validation.IsEnvVarName(name)) > 0 || len(validation.IsConfigMapKey(key)) > 0 {
		return v, fmt.Errorf("write %q as VARIABLE=SECRET/KEY", entry)
	}
	if slices.ContainsFunc(earlier, func(other SecretVariable) bool { return other.Name == name && other != v }) {
		return v, fmt.Errorf("set %s once", name)
	}
	return v, checkName(secret)
}

func parsePort(s *Settings, entry string) error {
	name, digits, named := cut(strings.ToLower(entry), "=")
	if !named {
		name, digits = "tcp-"+name, name
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("write %q as PORT or NAME=PORT, with a port from 1 to 65535", entry)
	}
	port := protocol.Port{Name: name, Number: int32(number)}
	if slices.ContainsFunc(s.Ports, func(other protocol.Port) bool { return other.Name == name || other.Number == port.Number }) {
		return fmt.Errorf("%q repeats a name or a port; list each once", entry)
	}
	s.Ports = append(s.Ports, port)
	return nil
}

func parseTool(s *Settings, entry string) error {
	name, source, _ := cut(entry, "=")
	image, folder, _ := cut(source, "=")
	isImage := image != "" && !strings.ContainsAny(image, " \t")
	isSubfolder := path.IsAbs(folder) && path.Clean(folder) != "/"
	if !isRole(name) || !isImage || !isSubfolder {
		return fmt.Errorf("write %q as NAME=IMAGE=/absolute/folder", entry)
	}
	if slices.ContainsFunc(s.Tools, func(other Tool) bool { return other.Name == name }) {
		return fmt.Errorf("list the tool %q once", name)
	}
	s.Tools = append(s.Tools, Tool{Name: name, Image: image, Path: path.Clean(folder)})
	return nil
}

func parseInputs(s *Settings, _, value string) []error {
	lines := strings.FieldsFunc(nextInput.ReplaceAllString(value+" ", "\n$1"), func(r rune) bool { return r == '\n' || r == '\r' })
	return each(nonBlank(lines), func(entry string) error {
		name, source, found := cut(entry, "=")
		if !found || !isRole(name) {
			return fmt.Errorf("write %q as NAME=URL", location.Redact(entry))
		}
		if slices.ContainsFunc(s.Inputs, func(other location.Input) bool { return other.Name == name }) {
			return fmt.Errorf("list the input %q once", name)
		}
		in, err := location.ParseInput(name, source)
		if err != nil {
			return fmt.Errorf("input %q: %w", name, err)
		}
		if in.Workdir && s.Workdir() != "" {
			return fmt.Errorf("input %q: programs have one working folder; remove #workdir from all inputs but one", name)
		}
		s.Inputs = append(s.Inputs, in)
		s.doubtPatterns("inputs", slices.Concat(in.Include, in.Exclude)...)
		return nil
	})
}

func parsePortsFrom(s *Settings, namespace string) error {
	namespace = strings.ToLower(namespace)
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("%q is no namespace's name; write such names, with commas between them", namespace)
	}
	return addOnce(&s.PortsFrom, namespace)
}
