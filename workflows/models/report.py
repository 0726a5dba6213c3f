"""Print the tables of docs/accuracy.md from the cards of the shipped models."""

from statistics import geometric_mean

import scanner

HEADLINE = ["CTCF", "REST", "SPI1", "MAX", "CEBPB", "MAFK", "USF1"]


def main() -> None:
    measured = {model.name: model.card["measured"] for model in scanner.shipped_models()}
    ratios = {
        name: figures["average_precision"] / figures["matrix_average_precision"]
        for name, figures in measured.items()
        if "matrix" in figures
    }
    print("| factor | summits | best matrix | its AP | our AP | ratio |\n" + "|---" * 6 + "|")
    for name in HEADLINE:
        print(
            "| {name} | {summits:,} | {matrix} | {matrix_average_precision:.3f} "
            "| {average_precision:.3f} | {ratio:.1f} |".format(
                name=name, ratio=ratios[name], **measured[name]
            )
        )
    print(
        f"\nthese seven: {geometric_mean(ratios[name] for name in HEADLINE):.3f} times the matrix"
    )
    overall = geometric_mean(ratios.values())
    print(f"the {len(ratios)} of {len(measured)} that have a matrix: {overall:.2f} times")


if __name__ == "__main__":
    main()
