package states

import (
	"context"
	"errors"

	"trueup/internal/clients/containerd"
	"trueup/internal/host"
)

// checksContainerd reports whether the service's health asks for the checks of containerd.
func (s *service) checksContainerd() bool { return s.Health != nil && s.Health.Containerd }

// beforeContainerd refuses a start after which no pod could start, or none would be left, and notes those that run.
func (s *service) beforeContainerd(ctx context.Context, h *host.Reader) error {
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return err
	}
	s.pods = d.Pods(ctx, s.Health.CRI)
	return errors.Join(d.CheckHandler(ctx), d.CheckRestart(s.pods), d.CheckMove(ctx, d.Effective(ctx)))
}

// verifyContainerd checks a containerd that answers.
func (s *service) verifyContainerd(ctx context.Context, h *host.Reader) error {
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return err
	}
	return errors.Join(d.CheckLive(ctx, s.Health.CRI), d.CheckHandler(ctx), s.pods.CheckNoneLost(ctx, s.Health.CRI))
}
