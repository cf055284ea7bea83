// Command gocheck checks checkpoints and proofs with Go's own verifier.
//
// It reads JSON cases from standard input and prints "ok", or what is wrong, for each. A case is a
// key with either a receipt or a consistency proof and the older checkpoint as "old".
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type request struct {
	Key, Checkpoint, Seal, Old string
	Proof                      []tlog.Hash
	Records                    []struct {
		Index int64
		Leaf  string
	}
}

// open reads a checkpoint by hand, because tlog.ParseTree takes only Go's own origin.
func open(signed string, verifier note.Verifier) (tree tlog.Tree, err error) {
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return tree, err
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) < 4 || lines[0] != verifier.Name() {
		return tree, errors.New("not a checkpoint of this ledger")
	}
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err != nil {
		return tree, err
	}
	tree.Hash, err = tlog.ParseHash(lines[2])
	return tree, err
}

func check(r request) error {
	verifier, err := note.NewVerifier(r.Key)
	if err != nil {
		return err
	}
	tree, err := open(r.Checkpoint, verifier)
	if err != nil {
		return err
	}
	if len(r.Records) == 0 {
		old, err := open(r.Old, verifier)
		if err != nil {
			return err
		}
		return tlog.CheckTree(r.Proof, tree.N, tree.Hash, old.N, old.Hash)
	}
	if _, err := note.Open([]byte(r.Seal), note.VerifierList(verifier)); err != nil {
		return err
	}
	last := r.Records[len(r.Records)-1]
	return tlog.CheckRecord(r.Proof, tree.N, tree.Hash, last.Index, tlog.RecordHash([]byte(last.Leaf)))
}

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		var r request
		if err := input.Decode(&r); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := check(r); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
	}
}
