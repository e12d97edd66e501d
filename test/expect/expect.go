// Package expect compares values in tests.
package expect

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"
)

// Equal fails the test, and lets it go on, unless two values are the same. An empty list or map is the same as none.
func Equal[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("(-want +got):\n%s", diff)
	}
}

// Error checks the whole text of an error. An empty one stands for none.
func Error(tb testing.TB, err error, want string) {
	tb.Helper()
	if got := fmt.Sprint(err); got != want && (err != nil || want != "") {
		tb.Errorf("\n got %s\nwant %s", got, want)
	}
}

// Must returns a value, and panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// YAML reads a value, and panics on a field that it does not have.
func YAML[T any](text string) *T {
	var value T
	return Must(&value, yaml.UnmarshalStrict([]byte(text), &value))
}

// ErrorWith checks that an error's text has some words. No words stand for no error.
func ErrorWith(tb testing.TB, err error, words string) {
	tb.Helper()
	if (err == nil) != (words == "") || !strings.Contains(fmt.Sprint(err), words) {
		tb.Errorf("\n got %v\nwant an error with %q", err, words)
	}
}
