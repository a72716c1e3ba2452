package states

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// stayingService is a service that runs or is declared, and that pruning does not stop.
type stayingService struct {
	// name is its unit's, and file defines that.
	name, file string
	// programs are what it starts, as they are written and with their links resolved.
	programs []string
	// isWanted means that it runs for more than that its package has started it.
	isWanted bool
}

// servicesThatStay returns a function that lists them, and asks systemd only once.
func servicesThatStay(ctx context.Context, h *host.Reader, declared resource.Declared, pruning resource.Pruning) func() ([]stayingService, error) {
	return sync.OnceValues(func() (all []stayingService, _ error) {
		names, err := activeServices(ctx, h)
		for thing, block := range declared.All(resource.Unit) {
			if !block.Removal && !slices.Contains(names, thing.Name) {
				names = append(names, thing.Name)
			}
		}
		for _, name := range names {
			unit := resource.Unit.Named(name)
			block, isDeclared := declared.Claimant(unit)
			service := stayingService{name: name, file: systemd.FileOf(h, name), programs: systemd.ProgramsOf(h, name)}
			if service.file == "" || block.Removal || pruning.IsGone(unit) {
				continue
			}
			for _, program := range slices.Clone(service.programs) {
				if resolved, err := h.RealPath(program); err == nil && program != "" {
					service.programs = append(service.programs, resolved)
				}
			}
			isEnabledInstance := strings.Contains(name, "@") && slices.ContainsFunc(systemd.LinksOf(h, name), func(link string) bool {
				return lang.Within(link, adminUnitDir) && strings.HasSuffix(link, "/"+name)
			})
			service.isWanted = isDeclared || isEnabledInstance || pruning.Keeper(unit) != "" || whyVital(name) != "" || name == systemd.For(h).OwnUnit(ctx)
			all = append(all, service)
		}
		return all, err
	})
}

func activeServices(ctx context.Context, h *host.Reader) (names []string, _ error) {
	if isRunning, err := systemd.Running(h); err != nil || !isRunning {
		return nil, err
	}
	out, err := h.Output(ctx, host.Tool("systemctl", "list-units", "--type=service", "--state=active,activating,reloading", "--plain", "--no-legend", "--full"))
	if err != nil {
		return nil, fmt.Errorf("list the running services: %w", err)
	}
	for line := range strings.Lines(out) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		names = append(names, name)
	}
	return names, nil
}

// checkNotRunFrom returns a *StaysError if a service that stays has its program in a directory.
func checkNotRunFrom(ctx context.Context, h *host.Reader, dir string, declared resource.Declared, pruning resource.Pruning) error {
	services, err := servicesThatStay(ctx, h, declared, pruning)()
	for _, service := range services {
		if i := slices.IndexFunc(service.programs, func(path string) bool { return path != "" && lang.Within(path, dir) }); i >= 0 {
			return &resource.StaysError{Why: service.name + " runs " + service.programs[i], Quietly: true}
		}
	}
	return err
}
