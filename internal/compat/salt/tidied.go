package salt

import (
	"cmp"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/lang/lazy"
	"trueup/internal/lang/pyregexp"
)

// tidied removes what is old or large in a directory.
func (s *state) tidied() {
	s.dependsOnMachine()
	if !s.here {
		s.Refuse(s.at, "An import of file.tidied", "What it removes is known only in its turn.")
	}
	s.refuseCutPath()
	s.requireDefault("followlinks", false)
	isDue := s.tidyTest()
	matches := s.startsLike("matches", ".*")
	isExcluded := s.startsLike("exclude")
	removes := map[fs.FileMode]bool{fs.ModeDir: s.flag("rmdirs", false), fs.ModeSymlink: s.flag("rmlinks", true)}
	byFullPath := s.flag("full_path_match", false)
	s.refuseOnly("")
	if s.turn == nil {
		return
	}
	top := s.absolutePath() + "/" // it may be a symlink
	err := filepath.WalkDir(top, func(at string, e fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err != nil || at == top || unix.Lstat(at, &stat) != nil {
			return err
		}
		name := path.Base(at)
		if byFullPath {
			name = at
		}
		mayGo, isSpecial := removes[e.Type()]
		if isSpecial {
			stat.Size = 0
		}
		if (isSpecial && !mayGo) || !isDue(&stat) || !matches(name) || isExcluded(name) {
			return nil
		}
		s.addFor("file", "path", at).Set("ensure", `"absent"`).Set("force", hcl.When(e.IsDir(), "true"))
		if e.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		jinja.Fail("%v", err)
	}
}

// startsLike returns a test of whether a text starts with a match of any of an argument's patterns.
func (s *state) startsLike(arg string, otherwise ...string) func(text string) bool {
	patterns := otherwise
	if s.arg(arg) != nil {
		patterns = s.arg(arg).Strs()
	}
	var all []*pyregexp.Regexp
	for _, pattern := range patterns {
		all = append(all, orFail(pyregexp.Compile(pattern, 0)))
	}
	return func(text string) bool {
		return slices.ContainsFunc(all, func(re *pyregexp.Regexp) bool { return orFail(re.Match(text)) != nil })
	}
}

var sizeWithUnit = lazy.Regexp(`^(?i)(\d+(?:\.\d+)?) *([kmgtp]?)(i?)(b?)$`)

// tidyTest returns a test of whether a file is old or large enough to go.
func (s *state) tidyTest() func(*unix.Stat_t) bool {
	age := s.arg("age").Number(0)
	given := sizeWithUnit().FindStringSubmatch(cmp.Or(s.text("size"), "0"))
	if given == nil {
		jinja.Fail("size must be a number, with a unit such as K or MB if any")
	}
	size, _ := strconv.ParseFloat(given[1], 64) // the pattern allows no other
	base := 1024.0
	if given[3] == "" && given[4] != "" {
		base = 1000
	}
	size *= math.Pow(base, float64(strings.Index(" kmgtp", strings.ToLower(given[2]))))
	only := strings.ToLower(s.text("age_size_only"))
	needsBoth := strings.EqualFold(s.text("age_size_logical_operator"), "and")
	which := strings.ToLower(s.text("time_comparison"))
	day := func(at time.Time) float64 {
		return float64(time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, time.UTC).Unix() / 86400)
	}
	return func(stat *unix.Stat_t) bool {
		at := stat.Atim
		switch which {
		case "ctime":
			at = stat.Ctim
		case "mtime":
			at = stat.Mtim
		}
		isOld := math.Abs(day(time.Now())-day(time.Unix(at.Unix()))) >= float64(age)
		isLarge := float64(stat.Size) >= size
		switch {
		case only == "age":
			return isOld
		case only == "size":
			return isLarge
		case needsBoth:
			return isOld && isLarge
		case size == 0: // Salt would take every file for large enough, whatever its age
			return isOld
		}
		return isLarge || (isOld && age > 0) // and for old enough, whatever its size
	}
}
