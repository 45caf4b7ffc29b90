package routers

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	marked = regexp.MustCompile(`(?ms)^\t?// recipe\n(.*?)\n+\t?// end$`)
	fenced = regexp.MustCompile("(?ms)^```go\n(.*?)\n```$")
)

// blocks returns the code that a pattern finds in some files of docs, without its indentation.
func blocks(t *testing.T, pattern *regexp.Regexp, glob string) (all []string) {
	docs := os.DirFS("..")
	files, err := fs.Glob(docs, glob)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		text, err := fs.ReadFile(docs, file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range pattern.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\r\n", "\n"), -1) {
			all = append(all, strings.ReplaceAll(match[1], "\t", ""))
		}
	}
	slices.Sort(all)
	return all
}

func TestThePageShowsTheCodeThatRuns(t *testing.T) {
	code, shown := blocks(t, marked, "routers/*_test.go"), blocks(t, fenced, "routers.md")
	if len(code) == 0 || !slices.Equal(code, shown) {
		t.Errorf("the files have:\n%s\n\nThe page has:\n%s", strings.Join(code, "\n\n"), strings.Join(shown, "\n\n"))
	}
}
