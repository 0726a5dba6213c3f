"""Print the figures of docs/atlas.md from the shipped cards."""

from statistics import geometric_mean, median

import scanner

SHOWN = ["CTCF", "REST", "SPI1", "MAX", "CEBPB", "MAFK", "USF1", "HNF4A", "GATA2", "TEAD4"]
FROM_GTRD = ["TP53", "ESR1", "AR", "NR3C1", "SOX2", "GATA1", "KLF4", "RUNX1", "IRF1", "GRHL2"]


def main() -> None:
    atlas, dssca = (
        {model.name: model.card["measured"] for model in scanner.shipped_models(network)}
        for network in ("atlas", "dssca")
    )
    ours = {name: figures["average_precision"] for name, figures in atlas.items()}
    gains = {name: ours[name] / dssca[name]["average_precision"] for name in dssca if name in ours}
    print("| factor | best matrix | D-SSCA | atlas |\n" + "|---" * 4 + "|")
    for name in SHOWN:
        rivals = atlas[name]["matrix_average_precision"], dssca[name]["average_precision"]
        print(f"| {name} | {rivals[0]:.3f} | {rivals[1]:.3f} | {ours[name]:.3f} |")
    print(f"\n{len(atlas)} factors; D-SSCA alone has {sorted(dssca.keys() - ours.keys())}")
    overall = geometric_mean(gain for name, gain in gains.items() if name != "ZNF143")
    ahead = sum(gain > 1 for gain in gains.values())
    print(f"{overall:.3f} times D-SSCA without ZNF143; ahead on {ahead}")
    print("least:", *(f"{name} {gains[name]:.3f}" for name in sorted(gains, key=gains.get)[:6]))
    matrices = geometric_mean(atlas[name]["matrix_average_precision"] for name in FROM_GTRD)
    print(f"GTRD's ten: {geometric_mean(map(ours.get, FROM_GTRD)):.3f}; matrices {matrices:.3f}")
    for field in ("average_precision", "precision", "recall", "own_motif_share"):
        print(f"median {field}: {median(it[field] for it in atlas.values() if field in it):.3f}")


if __name__ == "__main__":
    main()
