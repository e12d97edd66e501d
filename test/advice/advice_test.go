package advice

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// mistake is something that is refused. fixes has, by the words of each piece of advice, what following it means.
type mistake struct {
	typed change
	fixes fixes
}

type fixes map[string]change

func TestEachFixThatARefusalAdvisesIsAdmitted(t *testing.T) {
	expect.Equal(t, sceneAfter().refusal(), "")
	for i, m := range mistakes() {
		refusal := sceneAfter(m.typed).refusal()
		if refusal == "" || len(m.fixes) == 0 {
			t.Errorf("mistake %d has the refusal %q, and %d fixes", i, refusal, len(m.fixes))
		}
		for advice, fix := range m.fixes {
			if !strings.Contains(refusal, advice) {
				t.Errorf("no %q in: %s", advice, refusal)
			} else if again := sceneAfter(m.typed, fix).refusal(); again != "" {
				t.Errorf("%s\nfollowing %q leads to: %s", refusal, advice, again)
			}
		}
	}
}

var (
	scheme  = regexp.MustCompile(`(\w+)://(?:,| or |$)`)
	example = regexp.MustCompile(`(?:such as|as in) (.*?)(?:; |$)`)
	quoted  = regexp.MustCompile(`"([^"]+)"`)
)

// offered is a mistake whose fixes are the values that its refusal offers: schemes, examples and words in quotes.
// before precedes each, in the annotation.
func offered(key, value, before string, with ...change) mistake {
	m := mistake{all(all(with...), set(key, value)), fixes{}}
	_, advice, _ := strings.Cut(sceneAfter(m.typed).refusal(), "write ")
	offer := func(words, value string) { m.fixes[words] = set(key, before+value) }
	for _, found := range scheme.FindAllStringSubmatch(advice, -1) {
		offer(found[1]+"://", found[1]+"://"+map[bool]string{true: "name", false: "name/path"}[found[1] == "secret"])
	}
	for _, found := range example.FindAllStringSubmatch(advice, -1) {
		for _, value := range regexp.MustCompile(`, | or `).Split(found[1], -1) {
			offer(value, value)
		}
	}
	for _, found := range quoted.FindAllStringSubmatch(advice, -1) {
		if !strings.Contains(value, found[1]) {
			offer(found[1], strings.ReplaceAll(found[1], "<role>", "other"))
		}
	}
	return m
}

// wrongValue is a mistake whose fixes are other values of one annotation, given in pairs after the words that advise them.
func wrongValue(key, value string, pairs ...string) mistake {
	m := mistake{set(key, value), fixes{}}
	for pair := range slices.Chunk(pairs, 2) {
		m.fixes[pair[0]] = set(key, pair[1])
	}
	return m
}

// refusers are the packages in which a workload is refused.
var refusers = []string{"internal/duration", "internal/gitignore", "internal/job", "internal/job/framework", "internal/job/workload", "internal/location", "mutate"}

var (
	refuses = regexp.MustCompile(`^(Refuse|refuse|Add|New|Errorf)$`)
	verb    = regexp.MustCompile(`%(\[\d\])?[a-z]`)
)

// messagesIn returns the texts with which a file makes refusals and errors.
func messagesIn(file string) (texts []string) {
	ast.Inspect(expect.Must(parser.ParseFile(token.NewFileSet(), file, nil, 0)), func(node ast.Node) bool {
		call, isCall := node.(*ast.CallExpr)
		if !isCall {
			return true
		}
		name, _ := call.Fun.(*ast.Ident)
		if method, is := call.Fun.(*ast.SelectorExpr); is {
			name = method.Sel
		}
		if name == nil || !refuses.MatchString(name.Name) {
			return true
		}
		ast.Inspect(call, func(node ast.Node) bool {
			if literal, is := node.(*ast.BasicLit); is && literal.Kind == token.STRING && strings.Count(literal.Value, " ") > 2 {
				texts = append(texts, expect.Must(strconv.Unquote(literal.Value)))
			}
			return true
		})
		return false
	})
	return texts
}

func TestEveryRefusalInTheSourceHasAMistake(t *testing.T) {
	var refusals []string
	for _, m := range mistakes() {
		refusals = append(refusals, sceneAfter(m.typed).refusal())
	}
	for _, folder := range refusers {
		for _, file := range expect.Must(filepath.Glob(filepath.Join("../..", folder, "*.go"))) {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, text := range messagesIn(file) {
				parts := verb.Split(text, -1)
				for i := range parts {
					parts[i] = regexp.QuoteMeta(parts[i])
				}
				if !slices.ContainsFunc(refusals, regexp.MustCompile(strings.Join(parts, ".*")).MatchString) {
					t.Errorf("%s: add a mistake that is refused with %q", file, text)
				}
			}
		}
	}
}
