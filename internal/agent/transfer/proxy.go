package transfer

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"sync"

	"jobwire.io/jobwire/internal/protocol"
)

// direct is what no proxy can reach: the cluster's Services, and the clouds' sources of identity.
const direct = ".svc,.local,169.254.0.0/16,fd00:ec2::/32,metadata.google.internal"

// adoptProxy makes the main container's proxy this process's own, unless it has been given one. The storage Secret can still overrule it.
var adoptProxy = sync.OnceValue(func() error {
	for _, name := range protocol.ProxyVariables {
		lower := strings.ToLower(name)
		value := cmp.Or(os.Getenv(name), os.Getenv(lower), os.Getenv(protocol.PodVariablePrefix+name), os.Getenv(protocol.PodVariablePrefix+lower))
		// It refers to another variable, which only the main container has.
		if strings.Contains(value, "$(") {
			value = ""
		}
		if name == "NO_PROXY" && value != "*" {
			value += "," + direct
		}
		// Go reads the lower-case names last, so the Secret's keys win in either case.
		if err := errors.Join(os.Unsetenv(name), os.Setenv(lower, value)); err != nil {
			return err
		}
	}
	return nil
})
