package main

import (
	"fmt"
	"image/color"
	"strings"
	"time"

	"charm.land/bubbles/v2/progress"
	"charm.land/lipgloss/v2"

	"github.com/paceline/paceline/venue/lighter"
)

var (
	heading = lipgloss.NewStyle().Bold(true)
	faint   = lipgloss.NewStyle().Faint(true)
	good    = lipgloss.NewStyle().Foreground(lipgloss.Green)
	bad     = lipgloss.NewStyle().Foreground(lipgloss.Red)
)

// bar draws one line of a panel: a name, how much of a whole is used, and a note.
func bar(width int, shade color.Color, name string, used, whole int64, note string) string {
	const text = 52 // the columns around the bar
	gauge := progress.New(progress.WithWidth(min(max(width-text, 5), 50)), progress.WithoutPercentage(),
		progress.WithColors(shade), progress.WithFillCharacters('━', '─'))
	return fmt.Sprintf("  %-21s %s %5d/%-5d %s\n", name, gauge.ViewAs(float64(used)/float64(max(whole, 1))), used, whole, note)
}

// clientBars draws each of a client's limits, with what waits for it, and the subscriptions.
func clientBars(width int, client *lighter.Client) string {
	var b strings.Builder
	for _, u := range client.Budget.Budget().Usage() {
		owner, what, _ := strings.Cut(u.Name, "/")
		if owner != "ip" {
			owner = "account"
		}
		var note string
		if u.Paused > 0 {
			note = bad.Render("paused " + u.Paused.Round(time.Second).String())
		} else if u.Waiting > 0 {
			note = fmt.Sprint(u.Waiting, " waiting")
		}
		b.WriteString(bar(width, lipgloss.Cyan, owner+" "+what, u.Used, u.Limit, note))
	}
	if client.Budget != client.Budget.Budget().Anonymous() {
		fmt.Fprintf(&b, "  %-21s %d\n", "transactions queued", client.Headroom().Queued)
	}
	s := client.Feed.Summary()
	all := int64(s.Queued + s.Sent + s.Live + s.Stale + s.Failed)
	b.WriteString(bar(width, lipgloss.Yellow, "subscriptions queued", int64(s.Queued), all, ""))
	b.WriteString(bar(width, lipgloss.Yellow, "subscriptions stale", int64(s.Stale), all, ""))
	b.WriteString(bar(width, lipgloss.Green, "subscriptions live", int64(s.Live), all, ""))
	return b.String()
}

func refusedText(n int64) string {
	if n > 0 {
		return bad.Render(fmt.Sprint(n, " refused"))
	}
	return good.Render("0 refused")
}
