package main

import (
	"context"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

// work is what a command does. It sends its events as they happen, and returns its report.
type work func(ctx context.Context, send func(event.Event)) *event.Report

// follow does a command's work, and has the reporter show its events and then its report. The error
// is one in showing them.
func follow(reporter report.Reporter, limit time.Duration, do work) (*event.Report, error) {
	events := event.NewStream(reporter.Event)
	ctx := host.WithTimeLimit(listen(events), limit)
	result := do(ctx, events.Send)
	if !result.Success {
		result.Diagnostics = host.NoteOverdue(ctx, result.Diagnostics)
	}
	events.Finish(result)
	return result, reporter.Close()
}

// listen returns a context that signals stop, and tells the user of the first.
func listen(events *event.Stream) context.Context {
	ctx, _ := job.Listen(context.Background(), func() {
		events.Send(event.NewProgress("stopping after the changes in hand; interrupt again to end those too"))
	})
	return ctx
}

// exitFor returns err, or else the exit code of a report that tells of a failure.
func exitFor(result *event.Report, err error) error {
	if err == nil && !result.Success {
		return exitFailure
	}
	return err
}
