package run

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// A file may be a secret although no sensitive value goes into it. Its lines are scrubbed from the output of
// running programs, but not from diffs, where a commonplace one would hide what is no secret.

const (
	// maxSecretText is how much text of such files a run looks for. With more, it shows no program's output.
	maxSecretText = 512 << 10
	// binaryProbe is how much of a file is read to tell whether it is text.
	binaryProbe = 8 << 10
)

// fileSecrets are the secrets of a run, with the lines of its secret files.
type fileSecrets struct {
	mu      sync.Mutex
	secrets *lang.Secrets
	// declared are the files that the states tell of, and read has each file as it last was.
	declared []string
	read     map[string]host.Info
	size     int64
}

// outputSecrets returns what to scrub from a program that starts now, or nil if that is too much.
func (r *runner) outputSecrets() *lang.Secrets {
	f := &r.fileSecrets
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.secrets == nil {
		f.secrets = r.Config.Secrets.Extension()
		f.declared = r.declaredSecretFiles()
		f.read = map[string]host.Info{}
	}
	for _, path := range slices.Concat(f.declared, r.Journal.SecretFiles()) {
		info, err := r.Host.Stat(path)
		if err == nil && info.Kind == host.File && info != f.read[path] && f.size <= maxSecretText {
			f.read[path] = info
			f.learn(r.Host.Content(path, info))
		}
	}
	if f.size > maxSecretText {
		return nil
	}
	return f.secrets
}

// declaredSecretFiles lists those that the journal may not know yet, since their turns are still to come.
func (r *runner) declaredSecretFiles() (paths []string) {
	for _, n := range r.Graph.Nodes {
		for _, need := range n.Needs {
			if need.Reads && need.Thing.Kind == resource.Path && (n.Traits.Sensitive || n.ReadsPrivately(need.Thing.Name)) {
				paths = append(paths, r.realPath(need.Thing.Name))
			}
		}
		if n.Traits.Sensitive {
			for _, thing := range ownPaths(n) {
				paths = append(paths, r.realPath(thing.Name))
			}
		}
	}
	return paths
}

// learn passes over a file that cannot be read, which a program of this run cannot read either, and a binary
// one, whose lines are not shown.
func (f *fileSecrets) learn(content *host.Content) {
	file, err := content.Open()
	if err != nil {
		return
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxSecretText+1))
	if bytes.IndexByte(data[:min(len(data), binaryProbe)], 0) >= 0 {
		return
	}
	f.size += int64(len(data))
	if f.size <= maxSecretText {
		f.secrets.LearnFile(string(data))
	}
}
