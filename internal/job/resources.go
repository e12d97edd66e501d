package job

import (
	"errors"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// "8m" of memory would be thousandths of a byte, and a long exponent takes the parser long.
var (
	sizePattern = regexp.MustCompile(`^\d{1,6}(\.\d{1,3})?[MGT]i?B?$`)
	cpuPattern  = regexp.MustCompile(`^(\d{1,3}(\.\d{1,3})?|\d{1,6}m)$`)
	// resourceName begins an entry, whatever separates it from the one before.
	resourceName = regexp.MustCompile(`(?i)[\s,;]*\b(cpu|memory)\s*[=:]`)
)

// leastAgentMemory lets a sidecar transfer large files.
const leastAgentMemory = 64 << 20

// parseSize returns nil for a text that is no size, or less than least.
func parseSize(text string, least int64) *resource.Quantity {
	text = strings.ReplaceAll(text, " ", "")
	if !sizePattern.MatchString(text) {
		return nil
	}
	if size := resource.MustParse(strings.TrimSuffix(text, "B")); size.Value() >= least {
		return &size
	}
	return nil
}

func parseCPU(text string) *resource.Quantity {
	text = strings.ReplaceAll(text, " ", "")
	if !cpuPattern.MatchString(text) {
		return nil
	}
	if cpu := resource.MustParse(text); !cpu.IsZero() {
		return &cpu
	}
	return nil
}

func parseSharedMemory(s *Settings, value string) error {
	s.SharedMemory = parseSize(value, 1<<20)
	if s.SharedMemory == nil {
		return errors.New("write a size of 1Mi or more with its unit, such as 512Mi or 8Gi")
	}
	return nil
}

var errAgentResources = errors.New("write cpu, memory of 64Mi or more, or both, each once, as in cpu=2,memory=512Mi")

func parseAgentResources(s *Settings, value string) error {
	for _, entry := range Split(resourceName.ReplaceAllString(value, ",$1=")) {
		name, amount, _ := cut(entry, "=")
		var parsed *resource.Quantity
		switch name = strings.ToLower(name); {
		case name == "cpu" && s.AgentCPU == nil:
			parsed = parseCPU(amount)
			s.AgentCPU = parsed
		case name == "memory" && s.AgentMemory == nil:
			parsed = parseSize(amount, leastAgentMemory)
			s.AgentMemory = parsed
		}
		if parsed == nil {
			return errAgentResources
		}
	}
	return nil
}
