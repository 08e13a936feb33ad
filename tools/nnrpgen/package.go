package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

// packageName returns the name of the package to generate in dir. The files that stay there settle it. Without any
// it is the name asked for, or else the fallback.
func packageName(dir, asked, fallback string) (string, error) {
	files, err := goFilesIn(dir)
	if err != nil {
		return "", err
	}
	name, source := asked, "--package"
	for _, file := range files {
		switch {
		case name == "":
			name, source = file.pkg, file.path
		case file.pkg != name:
			return "", fmt.Errorf("%s belongs to package %s, but %s says %s; a folder holds one package", file.path, file.pkg, source, name)
		}
	}
	if name == "main" && asked == "" {
		return "", fmt.Errorf("%s makes the folder a command, which no test can import; choose another folder with --out", source)
	}
	return cmp.Or(name, fallback), nil
}

// goFile is a source file that some build takes, and that nnrpgen did not write.
type goFile struct {
	path string
	pkg  string // for an external test, the package that it tests
}

func goFilesIn(dir string) (files []goFile, err error) {
	listing, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range listing {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		hidden := strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".")
		if entry.IsDir() || hidden || filepath.Ext(name) != ".go" {
			continue
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		head, err := parser.ParseFile(token.NewFileSet(), path, source, parser.PackageClauseOnly)
		if err != nil || gen.IsGenerated(source) || isScript(dir, name, head) { // a broken file is the compiler's to report
			continue
		}
		file := goFile{path: path, pkg: head.Name.Name}
		if strings.HasSuffix(name, "_test.go") {
			file.pkg = strings.TrimSuffix(file.pkg, "_test")
		}
		files = append(files, file)
	}
	return files, nil
}

// isScript reports whether the file is a program that a build constraint keeps out of the folder's package.
func isScript(dir, name string, head *ast.File) bool {
	built, _ := build.Default.MatchFile(dir, name) // a constraint that cannot be read keeps it out too
	return head.Name.Name == "main" && !built
}
