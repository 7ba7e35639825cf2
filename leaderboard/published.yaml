# Figures as their papers print them. N/A does not apply to the method, and - was not reported.
- title: "ToSCA: Leveraging Hierarchical Reinforcement Learning on Temporal and Strategic Abstractions of Conversational Agents"
  citation: Gu et al., arXiv:2608.21969
  url: https://arxiv.org/abs/2608.21969
  notes:
    - Its responder is Llama-3.1-8B-Instruct, and its planner Llama-3.2-1B-Instruct.
    - Its ESConv split is a random one without a published seed, and it gives no intervals or floors.
    - Tables 14 and 15 repeat the rows of Tables 3 and 4, so only the rows that they add are shown. It takes those from the works named.
  tables:
    - title: "Table 3: DailyDialog"
      columns: [Acc, MaF1, bias, B-2, R-L, D-2]
      groups:
        "Llama-3.1-8B-Instruct":
          Direct: "52.60 18.03 1.66 3.35 10.33 44.74"
          Direct-Refine: "48.27 28.28 0.70 2.56 8.70 43.67"
          Self-Refine: "49.76 22.15 1.18 2.40 7.75 34.01"
          ECoT: "38.94 29.99 0.27 1.78 6.00 55.26"
          SoT: "N/A N/A N/A 2.53 7.97 59.98"
          ToT: "N/A N/A N/A 2.52 8.84 43.19"
          PS: "N/A N/A N/A 2.60 7.76 39.73"
          FSM: "46.86 21.22 1.30 2.70 9.44 38.75"
          SFT: "60.19 44.82 0.82 6.81 18.52 43.36"
          SFT + ECoT: "60.11 44.9 0.66 6.61 18.07 42.87"
          SFT + FSM: "60.03 46.02 0.55 5.85 21.77 47.43"
          DQN: "54.01 50.10 0.62 4.18 13.09 59.27"
          DAT: "N/A N/A N/A 3.45 11.80 0.90"
          ArCHer: "50.41 42.67 0.21 5.17 14.35 55.16"
          ToSCA: "63.64 58.91 0.63 16.35 35.22 62.67"
    - title: "Table 4: ESConv"
      columns: [Acc, MaF1, bias, B-2, R-L, D-2]
      groups:
        "Llama-3.1-8B-Instruct":
          Direct: "11.80 10.26 1.61 3.47 10.64 33.45"
          Direct-Refine: "17.08 11.07 1.27 3.10 6.13 14.22"
          Self-Refine: "17.58 13.61 1.92 3.34 9.71 14.61"
          ECoT: "15.32 10.38 1.69 3.16 10.50 30.38"
          SoT: "N/A N/A N/A 3.07 8.76 26.15"
          ToT: "N/A N/A N/A 2.65 9.81 14.2"
          PS: "N/A N/A N/A 2.81 8.27 19.12"
          FSM: "17.37 11.15 0.81 4.12 11.83 35.43"
          SFT: "32.43 21.29 1.28 6.97 16.59 50.45"
          SFT + ECoT: "30.80 17.70 1.35 6.51 15.00 34.96"
          SFT + FSM: "28.00 23.70 0.41 5.88 15.30 51.48"
          DQN: "37.69 34.57 0.59 3.59 11.74 44.14"
          DAT: "18.50 8.36 1.74 3.26 11.24 35.82"
          ArCHer: "24.50 19.60 0.50 5.30 13.10 54.80"
          ToSCA: "39.26 36.85 0.48 6.93 16.28 52.42"
    - title: "Table 5: EmpatheticDialogues, out of domain"
      columns: [B-2, R-L, D-2]
      groups:
        "Llama-3.1-8B-Instruct":
          Direct: "3.09 9.91 25.23"
          ECoT: "2.91 9.79 32.65"
          SoT: "1.79 5.66 48.59"
          ToT: "2.31 9.05 29.09"
          PS: "2.69 6.93 24.02"
          FSM: "3.33 10.80 33.37"
          DQN: "3.61 9.15 39.60"
          DAT: "3.38 10.90 35.05"
          ArCHer: "3.84 10.75 45.19"
          ToSCA: "4.49 12.93 46.53"
    - title: "Table 6: ablations on DailyDialog"
      columns: [Acc, MaF1, bias, B-2, R-L, D-2]
      groups:
        "Llama-3.1-8B-Instruct":
          w/o high-level: "N/A N/A N/A 7.85 25.16 50.59"
          w/o low-level: "53.39 49.02 0.53 4.17 13.15 59.44"
          w/o im: "60.04 53.01 0.68 16.21 35.06 60.95"
          ToSCA: "63.64 58.91 0.63 16.35 35.22 62.67"
    - title: "Table 14: dataset-specific baselines on DailyDialog"
      columns: [Acc, MaF1, bias, B-2, R-L, D-2]
      groups:
        "Li (2020)":
          Guyu + BigLM-12: "- - - 14.56 - 44.31"
          Guyu + BigLM-24: "- - - 2.93 - 61.74"
        "Farahani (2023)":
          MoGPT + VanillaGPT-2(354M): "- - - - 20.8 -"
    - title: "Table 15: dataset-specific baselines on ESConv"
      columns: [Acc, MaF1, bias, B-2, R-L, D-2]
      groups:
        "Liu et al. (2021)":
          DialoGPT-Vanilla: "- - - 5.13 15.26 -"
          DialoGPT-Joint: "- - - 5.00 15.09 -"
          DialoGPT-Oracle: "- - - 5.52 15.82 -"
        "Kang et al. (2024)":
          MPB-ESC + LLaMA2-7B: "- 13.73 0.77 4.98 13.09 34.74"
          MPB-ESC + LLaMA2-70B: "- 14.55 0.47 6.15 14.29 30.95"
          MPB-ESC + Vicuna-13B: "- 12.85 0.74 6.55 14.43 24.15"
          MPB-ESC + Mistral-7B: "- 12.23 0.71 4.72 12.93 25.36"
          MPB-ESC + Solar-10.7B: "- 14.17 0.87 4.79 13.53 32.36"
          MPB-ESC + Tulu-70B: "- 15.93 0.9 6.9 13.94 23.78"
          MPB-ESC + ChatGPT: "- 13.50 1.38 6.27 15.18 36.9"
          MPB-ESC + GPT4: "- 18.38 0.90 6.47 15.18 36.92"
- title: "Chain-of-Conceptual-Thought: Eliciting the Agent to Deeply Think within the Response"
  citation: Gu et al., arXiv:2510.18434
  url: https://arxiv.org/abs/2510.18434
  notes:
    - It gives no intervals or floors, and does not say whether tags are part of the scored text.
    - In Table 2, ECoT's row for the 70B model on MultiWOZ is the same as Self-Refine's, as printed.
  tables:
    - title: "Table 2: DailyDialog"
      columns: [B-2, R-L, CIDEr]
      groups:
        "LLaMA3-8B-Instruct":
          Direct: "3.35 10.33 1.99"
          Direct-Refine: "2.56 8.70 1.75"
          Self-Refine: "2.40 7.75 1.27"
          ECoT: "1.78 6.00 2.43"
          Plan-and-Solve: "2.60 7.76 1.92"
          ToT: "2.52 8.84 0.61"
          SoT: "2.53 7.97 1.76"
          CoCT: "3.62 11.64 3.84"
        "LLaMA3-70B-Instruct":
          Direct: "3.50 11.20 2.46"
          Direct-Refine: "4.16 12.84 6.04"
          Self-Refine: "3.40 10.83 2.97"
          ECoT: "2.09 7.62 1.23"
          Plan-and-Solve: "2.13 6.32 0.80"
          ToT: "2.68 9.43 0.69"
          SoT: "2.72 8.55 1.72"
          RAG: "2.78 9.67 1.67"
          CoCT: "3.87 11.94 3.81"
        "GPT4o":
          Direct: "4.25 12.80 6.09"
          Direct-Refine: "4.03 12.22 4.49"
          Self-Refine: "3.19 9.84 3.19"
          ECoT: "3.48 11.10 3.46"
          RAG: "4.15 9.75 7.14"
          CoCT: "4.60 13.25 8.73"
    - title: "Table 2: MultiWOZ, out of domain"
      columns: [B-2, R-L, D-2, CIDEr]
      groups:
        "LLaMA3-8B-Instruct":
          Direct: "4.94 13.18 16.09 4.12"
          Direct-Refine: "4.02 11.90 17.92 1.57"
          Self-Refine: "4.47 12.61 19.13 3.07"
          ECoT: "4.22 11.89 26.28 2.36"
          Plan-and-Solve: "4.32 10.74 18.99 4.87"
          ToT: "3.06 10.05 15.98 0.23"
          SoT: "3.58 9.77 17.09 3.55"
          CoCT: "6.94 17.95 19.79 9.73"
        "LLaMA3-70B-Instruct":
          Direct: "5.19 14.38 14.38 1.37"
          Direct-Refine: "4.63 13.32 15.65 1.40"
          Self-Refine: "4.82 13.47 17.09 1.51"
          ECoT: "4.82 13.47 17.09 1.51"
          Plan-and-Solve: "3.96 10.41 13.49 3.09"
          ToT: "4.08 13.91 16.62 0.40"
          SoT: "3.92 11.01 20.80 3.96"
          CoCT: "6.45 17.00 17.34 4.78"
    - title: "Table 2: ESConv"
      columns: [B-2, R-L, CIDEr]
      groups:
        "LLaMA3-8B-Instruct":
          Direct: "3.47 10.64 1.14"
          Direct-Refine: "3.10 6.13 1.30"
          Self-Refine: "3.34 9.71 1.79"
          ECoT: "3.16 10.50 1.50"
          Plan-and-Solve: "2.81 8.27 1.59"
          ToT: "2.65 9.81 0.60"
          SoT: "3.07 8.76 1.70"
          CoCT: "4.75 13.31 4.87"
        "LLaMA3-70B-Instruct":
          Direct: "3.06 10.16 0.8"
          Direct-Refine: "2.54 9.40 0.27"
          Self-Refine: "2.97 10.12 1.07"
          ECoT: "1.85 9.67 1.03"
          Plan-and-Solve: "2.01 8.68 1.36"
          ToT: "2.39 8.96 0.16"
          SoT: "3.13 9.49 1.16"
          RAG: "3.44 10.95 1.65"
          CoCT: "4.30 12.71 2.07"
        "GPT4o":
          Direct: "3.48 13.21 3.83"
          Direct-Refine: "4.19 12.61 2.65"
          Self-Refine: "5.40 12.70 2.82"
          ECoT: "3.64 11.64 1.95"
          RAG: "3.68 11.05 3.67"
          CoCT: "4.62 13.77 4.79"
    - title: "Table 2: EmpatheticDialogues, out of domain"
      columns: [B-2, R-L, D-2, CIDEr]
      groups:
        "LLaMA3-8B-Instruct":
          Direct: "3.09 9.91 25.23 1.60"
          Direct-Refine: "2.56 9.12 22.32 0.42"
          Self-Refine: "3.08 9.91 25.20 1.56"
          ECoT: "2.91 9.79 32.65 1.37"
          Plan-and-Solve: "2.69 6.93 24.02 0.99"
          ToT: "2.31 9.05 29.09 0.12"
          SoT: "1.79 5.66 48.59 0.19"
          CoCT: "3.29 10.84 26.27 1.08"
        "LLaMA3-70B-Instruct":
          Direct: "2.60 8.90 26.71 0.44"
          Direct-Refine: "2.53 9.07 25.28 0.30"
          Self-Refine: "2.81 9.74 27.06 0.48"
          ECoT: "2.60 9.06 34.02 1.14"
          Plan-and-Solve: "2.14 6.25 37.16 0.50"
          ToT: "2.16 8.24 27.14 0.13"
          SoT: "2.12 6.83 45.98 0.35"
          RAG: "2.10 8.18 28.92 0.13"
          CoCT: "3.48 11.20 29.34 1.45"
    - title: "Table 3: Cskills, concept guidance"
      columns: [AvgLen, Rounds]
      groups:
        "Model not named":
          Direct: "46.41 3.53"
          CSIM: "47.73 4.26"
          RAG: "49.13 4.36"
          CoCT: "67.04 4.62"
    - title: "Table 6: ablations on ESConv, and GPT-4o's verdicts against the reference"
      columns: [Satisfaction by people, B-2, R-L, Win, Lose]
      groups:
        "LLaMA3-8B-Instruct":
          wo/ strategy: "2.80 4.25 12.67 51.90 37.40"
          wo/ emotion: "3.00 4.03 12.60 60.90 33.70"
          free concept: "2.90 3.21 11.05 66.86 16.75"
          CoCT: "3.08 4.75 13.31 71.71 26.80"
    - title: "Table 7: distillation from GPT-4o, on ESConv"
      columns: [B-2, R-L, D-2, CIDEr]
      groups:
        "LLaMA3-70B-Instruct":
          CoCT: "4.30 12.71 18.16 2.07"
          CoCT w/ finetuning: "4.75 13.49 42.54 8.68"
    - title: "Table 8: delimiters on ESConv"
      columns: [B-2, R-L, D-2, CIDEr]
      groups:
        "LLaMA3 (8B)":
          "<>": "4.75 13.31 18.54 4.87"
          "^": "4.38 13.16 18.34 3.79"
          "#": "4.86 14.12 18.65 4.99"
          "@": "4.54 13.54 18.43 4.07"
          "[]": "4.82 14.13 18.78 5.09"
          "&": "4.72 13.71 19.04 4.62"
        "LLaMA3 (70B)":
          "<>": "4.30 12.71 18.16 2.07"
          "^": "3.96 12.14 16.60 1.32"
          "#": "4.17 12.68 17.04 1.88"
          "@": "4.11 12.54 16.68 1.74"
          "[]": "4.01 12.45 16.18 1.48"
          "&": "3.92 12.06 15.94 1.25"
