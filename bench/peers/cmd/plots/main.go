// Plots draws the plots that come from the simulator, and prints the sizing table as
// Markdown. Its figures do not depend on the machine's speed. Run it from its
// module's folder, as make plots does:
//
//	go run -C bench/peers ./cmd/plots
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	dir := flag.String("dir", filepath.Join("..", "..", "docs", "plots"), "where to write the plots")
	only := flag.String("only", "", "one of overshoot, traffic and table (default all)")
	flag.Parse()
	if err := run(*dir, *only); err != nil {
		fmt.Fprintln(os.Stderr, "plots:", err)
		os.Exit(1)
	}
}

func run(dir, only string) error {
	if flag.NArg() > 0 || only != "" && only != "overshoot" && only != "traffic" && only != "table" {
		return errors.New("give flags only, and overshoot, traffic or table for -only")
	}
	if only == "" || only == "overshoot" {
		if err := plotOvershoot(filepath.Join(dir, "overshoot.svg")); err != nil {
			return err
		}
	}
	t := traffic{}
	if only == "" || only == "traffic" {
		if err := t.plot(filepath.Join(dir, "traffic.svg")); err != nil {
			return err
		}
	}
	if only == "" || only == "table" {
		return t.printSizing(os.Stdout)
	}
	return nil
}
