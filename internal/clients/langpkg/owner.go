package langpkg

import (
	"context"
	"strings"

	"trueup/internal/host"
)

// PackageOf names the package of dpkg, rpm or pacman that has a path, or returns "".
func PackageOf(ctx context.Context, h *host.Reader, path string) (string, error) {
	pattern := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(path)
	for _, query := range []struct {
		database string
		argv     []string
	}{
		{"/var/lib/dpkg/status", []string{"dpkg-query", "--search", "--", pattern}},
		{"/var/lib/rpm", []string{"rpm", "--query", "--queryformat", `%{NAME}\n`, "--file", "--", path}},
		{"/var/lib/pacman/local", []string{"pacman", "--query", "--quiet", "--owns", "--", path}},
	} {
		// Without a database, the program would make one.
		if found, _ := h.Exists(query.database); !found || !h.Has(query.argv[0]) {
			continue
		}
		out, err := h.Run(ctx, host.Tool(query.argv...))
		if err != nil {
			return "", err
		}
		if out.Code > 1 {
			return "", out.Err(query.argv[0])
		}
		if words := strings.Fields(out.Stdout); out.Code == 0 && len(words) > 0 {
			return strings.TrimRight(words[0], ":,"), nil
		}
	}
	return "", nil
}
