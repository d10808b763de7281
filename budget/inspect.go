package budget

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit/filelimit"
)

// StateDirs returns the folders of all the venues that may have state on disk, by host and port.
func StateDirs(config Config) (map[string]string, error) {
	sibling, err := venue{}.stateDir(&config)
	if err != nil {
		return nil, err
	}
	root := filepath.Dir(sibling)
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dirs := map[string]string{}
	for _, entry := range entries {
		name, err := url.QueryUnescape(entry.Name())
		if i := strings.LastIndexByte(name, '_'); err == nil && i > 0 && entry.IsDir() {
			dirs[net.JoinHostPort(name[:i], name[i+1:])] = filepath.Join(root, entry.Name())
		}
	}
	return dirs, nil
}

// Learned returns what refusals have taught about one limit in a report of a venue's folder: the
// figure that processes now hold themselves to, and whether they also keep their bursts small.
func Learned(report filelimit.Report, l filelimit.LimitReport) (limit int64, slowed bool) {
	b := bucket{stated: figures{limit: l.Quota.Limit}}
	var saved savedAdaptation
	note, ok := report.Notes[l.Name+adaptationSuffix]
	if !ok || json.Unmarshal([]byte(note.Value), &saved) != nil || saved.Version != adaptationVersion {
		return b.stated.limit, false
	}
	b.learned.limit, b.burstCut = b.stated.limit, saved.BurstCut
	if saved.Limit > 0 {
		b.learned.limit = min(saved.Limit, b.stated.limit)
	}
	for clean := adaptationKept - note.Left - saved.Pause; clean >= consts.Period; clean -= consts.Period {
		b.recoverOneMinute()
	}
	return b.learned.limit, b.burstCut
}
