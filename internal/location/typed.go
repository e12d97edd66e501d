package location

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file is for URLs that users write. Parse alone takes any path, since an earlier release may have saved there.

// otherSpellings are the schemes by which other tools know a store.
var otherSpellings = map[string]string{"s3a": S3, "s3n": S3, "gcs": GCS, "az": Azure, "azure": Azure, "abfs": Azure, "abfss": Azure, "wasbs": Azure}

func schemeError(text, choices string) error {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	if ours, known := otherSpellings[scheme]; known {
		return fmt.Errorf("write a URL that starts with %s://, which is jobwire's name for that store", ours)
	}
	return fmt.Errorf("write a URL that starts with %s", choices)
}

var (
	// variable matches the ways in which shells, Kubernetes and templates refer to a value.
	variable = regexp.MustCompile(`\$[{(][^/]*[})]|\$[A-Z][A-Z_]+|(?i:(\$|<|%7B)(job|member|container|role|rank|namespace|run)(\b|%7D)>?)`)
	// strayParameter is a name and a value after another sign than the question mark.
	strayParameter = regexp.MustCompile(`([#&;,]\s*|\s+)(\w+)\s*=`)
)

// checkTyped refuses a store's URL of which a part would be taken literally, and was clearly not meant so.
func checkTyped(text string) error {
	before, query, _ := strings.Cut(text, "?")
	if found := variable.FindString(text); found != "" {
		return fmt.Errorf("%s would be taken literally, since nothing is expanded in an annotation; write its value, or in the path a placeholder, as in {job}", found)
	}
	for _, found := range strayParameter.FindAllStringSubmatch(before, -1) {
		if strings.HasPrefix(found[1], "#") || isParameter(found[2]) {
			return fmt.Errorf("%q would be a part of the path; write parameters after a question mark, as in ?%s=…", found[0], found[2])
		}
	}
	if strings.ContainsAny(query, "#?") {
		return fmt.Errorf("write the parameters as %s", parameterForm)
	}
	return nil
}

const parameterForm = "?name=value&name=value"

func isParameter(name string) bool {
	for _, s := range stores {
		if slices.Contains(strings.Fields(s.parameters+" "+s.routes), name) {
			return true
		}
	}
	return name == "every"
}

// ParseOutput is Parse for the annotation.
func ParseOutput(text string) (Location, error) {
	if err := checkTyped(text); err != nil {
		return Location{}, err
	}
	return Parse(text)
}
