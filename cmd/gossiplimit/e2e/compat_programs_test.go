//go:build e2e && unix

package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// upgradeSteps are the edits that the changelog asks of a program. Empty it at each release.
var upgradeSteps = []struct{ name, was, is string }{
	{"Meter.Read", "meter.Read(&state, now, 0)", "meter.Read(&state, now)"},
}

// testPrograms builds the release's README program, recipes and Go examples against this
// version, as a user's module would, and runs their tests.
func (r release) testPrograms(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "main.go", codeBlock(t, readFile(t, r.source, "README.md"), "go"))
	must(t, os.CopyFS(filepath.Join(dir, "recipes"), os.DirFS(filepath.Join(r.source, "docs", "recipes"))))
	must(t, os.Remove(filepath.Join(dir, "recipes", "page_test.go"))) // it tests the page, and no program
	examples := 0
	must(t, fs.WalkDir(os.DirFS(r.source), ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || !exampleFile.MatchString(file.Name()) {
			return err
		}
		text := readFile(t, r.source, path)
		if strings.Contains(text, "p.Compile()") { // the whole example is of what is now internal
			wantAnnounced(t, "Policy.Compile")
			return nil
		}
		for _, step := range upgradeSteps {
			if strings.Contains(text, step.was) {
				wantAnnounced(t, step.name)
				text = strings.ReplaceAll(text, step.was, step.is)
			}
		}
		examples++
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(path)), 0o700))
		writeFile(t, dir, path, text)
		return nil
	}))
	wantAtLeast(t, "files of examples", examples, 10)

	// The example of tracing has a module of its own, whose needs include the others'.
	writeFile(t, dir, "go.mod", readFile(t, r.source, "docs", "otel", "go.mod"))
	writeFile(t, dir, "go.sum", readFile(t, r.source, "docs", "otel", "go.sum")+readFile(t, checkout, "go.sum"))
	run(t, dir, "go", "mod", "edit", "-module", "example.com/service", "-replace", module+"="+checkout)
	t.Log(run(t, dir, "go", "test", "-mod=mod", "./..."))
}

var (
	exampleFile   = regexp.MustCompile(`^example\w*_test\.go$`)
	qualifiedName = regexp.MustCompile(`\b([a-z]+)\.([A-Z]\w*)`)
)

// testNames covers the fragments of the release's manual, which cannot be built: what they
// show as package.Name must still be there.
func (r release) testNames(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(r.source, "docs", "*.md"))
	must(t, err)
	var shown []string
	for _, page := range append(pages, filepath.Join(r.source, "README.md")) {
		if filepath.Base(page) != "architecture.md" { // it is for those who work on the project
			shown = append(shown, qualifiedName.FindAllString(readFile(t, page), -1)...)
		}
	}
	was, is := declaredNames(t, r.source), declaredNames(t, checkout)
	slices.Sort(shown)
	shown = slices.DeleteFunc(slices.Compact(shown), func(name string) bool { return !was[name] })
	for _, name := range shown {
		if !is[name] {
			wantAnnounced(t, name)
		}
	}
	wantAtLeast(t, "names checked", len(shown), 40)
}

// declaredNames returns package.Name for each declaration in node and its public packages.
func declaredNames(t *testing.T, root string) map[string]bool {
	names := map[string]bool{}
	for _, pattern := range []string{"node/*.go", "node/*/*.go"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		must(t, err)
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			must(t, err)
			add := func(name *ast.Ident) { names[file.Name.Name+"."+name.Name] = true }
			ast.Inspect(file, func(n ast.Node) bool {
				switch n := n.(type) {
				case *ast.FuncDecl:
					if n.Recv == nil {
						add(n.Name)
					}
					return false
				case *ast.TypeSpec:
					add(n.Name)
				case *ast.ValueSpec:
					for _, name := range n.Names {
						add(name)
					}
				}
				return true
			})
		}
	}
	return names
}
