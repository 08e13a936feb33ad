package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/gen"
)

type generateOptions struct {
	schema, out, pkg string
	check            bool
}

func generateCommand() *cobra.Command {
	var options generateOptions
	cmd := &cobra.Command{
		Use:   "generate [--schema DIR --out DIR] [--check]",
		Short: "Generate code from a schema",
		Long: `With --out, generate a self-contained codec package, with its tests, inside your own module.
Without it, regenerate the SDK's repository, from anywhere inside that.

Files that nnrpgen generated earlier and no longer does are removed. No other file is touched.`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return options.run(cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&options.schema, "schema", "", "the `folder` of the schema (default \"schema\")")
	cmd.Flags().StringVar(&options.out, "out", "", "the `folder` of the package to generate")
	cmd.Flags().StringVar(&options.pkg, "package", "", "the `name` of that package (default: that of the Go files there, or else the folder's)")
	cmd.Flags().BoolVar(&options.check, "check", false, "write nothing, and fail if a file is stale, missing or orphaned")
	return cmd
}

func (o generateOptions) run(stdout io.Writer) error {
	root, files, err := o.generate()
	if err != nil {
		return err
	}
	reconcile, words := files.Write, map[gen.Drift]string{gen.Missing: "created", gen.Stale: "updated", gen.Orphaned: "removed"}
	if o.check {
		reconcile, words = files.Compare, nil
	}
	differences, err := reconcile(root)
	if err != nil {
		return err
	}
	for _, d := range differences {
		fmt.Fprintln(stdout, cmp.Or(words[d.Drift], string(d.Drift)), filepath.Join(root, d.Path))
	}
	if o.check && len(differences) > 0 {
		return verdict(counted(len(differences), "generated file") + " out of date; run nnrpgen generate without --check")
	}
	return nil
}

// generate returns the files, and the folder that their paths are relative to.
func (o generateOptions) generate() (root string, files gen.Files, err error) {
	module, inside, err := findModule(o.out)
	switch {
	case err != nil:
		return "", nil, err
	case o.out != "":
		files, err = o.codecFiles(path.Join(module, filepath.ToSlash(inside)))
		return o.out, files, err
	case module != gen.SDKModule || o.pkg != "":
		return "", nil, errors.New("say where the package goes with --out DIR")
	}
	root, err = filepath.Rel(inside, ".")
	if err == nil {
		files, err = o.sdkFiles(root)
	}
	return root, files, err
}

func (o generateOptions) codecFiles(importPath string) (gen.Files, error) {
	model, err := loadDir(cmp.Or(o.schema, schemaDir))
	if err != nil {
		return nil, err
	}
	name, err := packageName(o.out, o.pkg, path.Base(importPath))
	if err != nil {
		return nil, err
	}
	return gen.Generate(model, importPath, name)
}

func (o generateOptions) sdkFiles(root string) (gen.Files, error) {
	model, err := loadDir(cmp.Or(o.schema, filepath.Join(root, schemaDir)))
	if err != nil {
		return nil, err
	}
	return gen.GenerateSDK(model, os.DirFS(root))
}

var moduleLine = regexp.MustCompile(`(?m)^\s*module\s+"?([^\s"]+)`)

// findModule returns the path of the module that dir is in, or will be once it exists, and dir's path within it.
func findModule(dir string) (module, inside string, err error) {
	dir, err = filepath.Abs(dir)
	if err != nil {
		return "", "", err
	}
	for root := dir; ; root = filepath.Dir(root) {
		text, err := os.ReadFile(filepath.Join(root, "go.mod"))
		if match := moduleLine.FindSubmatch(text); match != nil {
			inside, err = filepath.Rel(root, dir)
			return string(match[1]), inside, err
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", "", cmp.Or(err, fmt.Errorf("%s names no module", filepath.Join(root, "go.mod")))
		}
		if root == filepath.Dir(root) {
			return "", "", fmt.Errorf("%s is not inside a Go module; run go mod init first", dir)
		}
	}
}
