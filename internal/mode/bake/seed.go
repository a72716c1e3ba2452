package bake

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// seedDir holds the NoCloud seeds. One that stayed would win over a clone's own source, and set up the build user again.
const seedDir = "/var/lib/cloud/seed"

// readSeed returns what the seeds' files and links hold, by path.
func readSeed() map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(seedDir+"/", func(path string, entry fs.DirEntry, err error) error { // there may be none
		if err == nil && !entry.IsDir() {
			text, _ := os.ReadFile(path) // a link to a directory counts as empty
			files[path] = string(text)
		}
		return nil
	})
	return files
}

// planSeed removes the seed that the builder came with, and leaves what the states have put there.
func (b *baker) planSeed() (steps []step) {
	var paths []string
	for path, text := range readSeed() {
		before, was := b.builder.seed[path]
		if was && before == text && !b.declaresSeed(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	for _, path := range paths {
		steps = append(steps, step{summary: "remove " + path, do: func() error { return b.removeFromSeed(path) }})
	}
	return steps
}

func (b *baker) declaresSeed(path string) bool {
	// Only a run tells which files a directory's source has.
	maySupply := b.Settings.Plan && b.states.Touches(filepath.Dir(path))
	return maySupply || b.declares(path)
}

// removeFromSeed removes a file, and the directories that this leaves empty.
func (b *baker) removeFromSeed(path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	for dir != seedDir && !b.states.Touches(dir) && os.Remove(dir) == nil {
		dir = filepath.Dir(dir)
	}
	return nil
}
