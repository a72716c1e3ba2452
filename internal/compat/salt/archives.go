package salt

import (
	"cmp"
	"path"
	"strings"

	shellwords "mvdan.cc/sh/v3/shell"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// archive translates archive.extracted.
func (s *state) archive() {
	s.ignore("trim_output list_options use_cmd_unzip keep_source keep skip_verify skip_files_list_verify source_hash_name use_etag")
	if format := s.arg("archive_format"); strings.EqualFold(format.Str(), "rar") {
		s.Refuse(format.Place, "The archive_format rar", "There are tar and zip.")
	}
	owned := s.text("enforce_ownership_on")
	switch {
	case s.flag("clean", false) && s.flag("clean_parent", false):
		s.failAtRun("give clean or clean_parent, not both")
		return
	case owned != "" && !lang.Within(owned, s.absolutePath()):
		s.failAtRun("enforce_ownership_on must be within " + s.name)
		return
	}
	src := s.source(s.arg("source"))
	if src == nil {
		return
	}
	b := s.setOwner(s.addPath("archive"))
	if src.url != "" {
		s.fetch(b, src)
	} else {
		b.Set("source", s.path(src)).Set("checksum", s.checksum(src))
	}
	extract := "missing"
	if s.flag("source_hash_update", false) && src.hash != "" {
		extract = "new"
		b.Set("recheck", hcl.When(b.Get("checksum_names") != "", "true"))
	}
	if s.flag("overwrite", false) {
		extract = "always"
	}
	b.Set("extract", hcl.Quote(extract))
	b.Set("clean", cmp.Or(
		hcl.When(s.flag("clean_parent", false), `"directory"`),
		hcl.When(s.flag("clean", false), `"top"`),
		hcl.When(s.flag("force", false), `"another_kind"`),
	))
	if s.flag("clean_parent", false) || s.flag("clean", false) {
		s.refuseCutPath()
	}
	b.Set("one_directory", hcl.When(s.flag("enforce_toplevel", true), "true")).Set("owned_path", hcl.Text(owned))
	s.setArchiveOptions(b, strings.EqualFold(s.text("archive_format"), "zip") || path.Ext(src.given) == ".zip")
	if marker := s.text("if_missing"); marker != "" {
		s.skipIfExists(b, marker)
	}
	s.refuseOnly("password")
}

// plainTarOption matches the options that ask for nothing but what the archive type does anyway.
var plainTarOption = lazy.Regexp(`^(-?[xvzjJfapoq]+|--(xz|gzip|gunzip|bzip2|zstd|lzma|overwrite|verbose|auto-compress|extract|` +
	`same-owner|no-same-owner|same-permissions|preserve-permissions|no-overwrite-dir|warning=.*))$`)

// setArchiveOptions translates the options for tar or unzip.
func (s *state) setArchiveOptions(b *hcl.Block, isZip bool) {
	options, err := shellwords.Fields(s.text("options", "tar_options"), func(string) string { return "" })
	if err != nil {
		s.fault("options: %v", err)
	}
	var excluded, ignored []string
	if !s.flag("extract_perms", true) && isZip {
		ignored = append(ignored, "modes")
	}
	for i := 0; i < len(options); i++ {
		name, value, hasValue := strings.Cut(options[i], "=")
		isStrip := name == "--strip" || name == "--strip-components" || name == "--strip-component"
		if (isStrip || name == "--exclude") && !hasValue && i+1 < len(options) {
			i++
			value = options[i]
		}
		switch {
		case isStrip && value != "" && strings.Trim(value, "0123456789") == "":
			b.Set("strip_components", hcl.Expr(value))
		case name == "--exclude" && value != "" && !strings.Contains(value, "/"):
			excluded = append(excluded, value)
		case !plainTarOption().MatchString(options[i]) || (isZip && strings.Trim(name, "-oqv") != ""):
			s.Refuse(s.arg("options", "tar_options").Place, "The option "+options[i], "There are --strip-components, --no-same-owner and --exclude with a name.")
		case name == "--no-same-owner" || (!strings.HasPrefix(name, "--") && strings.Contains(name, "o")):
			ignored = append(ignored, "owners")
		}
	}
	b.Set("exclude", hcl.Texts(excluded...)).Set("ignore", hcl.Texts(ignored...))
}
